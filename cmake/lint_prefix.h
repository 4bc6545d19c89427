// Precompiled for clang-tidy by `./dev lint`: the headers that most sources would parse anew.

#include <bits/stdc++.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <tbb/parallel_for.h>
