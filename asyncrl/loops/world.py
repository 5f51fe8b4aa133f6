from asyncrl.problem import Problem

World = Problem.of  # until evaluation/ imports Problem
