"""A stand-in for CuPy's rule that work runs on the current device, wherever its operands are.

Its arrays are on device 1, and computing on them fails unless that device is current.
"""

import array_api_compat as compat
import numpy as np
from array_api_compat import numpy as host

_current = [0]


class Device(int):
    def __enter__(self):
        _current.append(self)

    def __exit__(self, *_):
        _current.pop()


class Array:
    __module__ = "cupy"
    __dlpack__ = __array_ufunc__ = None
    device = Device(1)

    def __init__(self, values):
        self.values = values = np.asarray(values)
        self.shape, self.ndim, self.dtype = values.shape, values.ndim, values.dtype

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, key):  # a view, which launches no work
        return Array(self.values[key])

    def __bool__(self):
        return bool(self.values)

    def __int__(self):
        return int(self.values)

    def __float__(self):
        return float(self.values)

    @property
    def T(self):
        return Array(self.values.T)

    def get(self):
        return self.values.copy()


def _unwrap(value):
    assert not isinstance(value, np.ndarray), "an operand is in main memory"
    if isinstance(value, list):
        return [_unwrap(item) for item in value]
    return value.values if isinstance(value, Array) else value


def _on_device(function):
    def launch(*args, **options):
        assert _current[-1] == Array.device, f"{function.__name__} ran on the wrong device"
        return Array(function(*map(_unwrap, args), **options))

    return launch


_ARITHMETIC = "add", "sub", "mul", "truediv", "matmul", "pow", "and", "or"
_OTHERS = "gt", "ge", "lt", "le", "eq", "ne", "neg", "abs", "invert"
for _name in *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHERS:
    setattr(Array, f"__{_name}__", _on_device(getattr(np.ndarray, f"__{_name}__")))


class Namespace:
    def asarray(self, values, device):
        assert device == Array.device
        return values if isinstance(values, Array) else Array(np.array(values))

    def __array_namespace_info__(self):
        return self

    def dtypes(self, device):
        return {"float64": np.float64}

    def __getattr__(self, name):
        found = getattr(host, name)
        return found if isinstance(found, type) or name == "isdtype" else _on_device(found)


def install(monkeypatch):
    """Have `array_api_compat` take these arrays for CuPy's, and return what makes one."""
    namespace = Namespace()
    real = compat.array_namespace
    monkeypatch.setattr(compat, "is_cupy_array", lambda a: isinstance(a, Array))
    monkeypatch.setattr(
        compat, "array_namespace", lambda a: namespace if isinstance(a, Array) else real(a)
    )
    return Array
