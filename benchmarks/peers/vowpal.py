"""One pass of Vowpal Wabbit's default learner: python vowpal.py < rows > predictions.

It is a script that imports nothing of fastgd's, because Vowpal Wabbit has no build for Python 3.15
and so needs its own environment. It learns from lines with a target, and predicts the others.
"""

import sys

import vowpalwabbit

if __name__ == "__main__":
    learner = vowpalwabbit.Workspace(quiet=True, b=22)  # enough bits that no two columns collide
    for line in map(str.rstrip, sys.stdin):
        if line.startswith("|"):
            print(learner.predict(line))
        else:
            learner.learn(line)
