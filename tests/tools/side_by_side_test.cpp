#include "tools/api/side_by_side.h"

#include <gtest/gtest.h>

#include <stdexcept>

#include "tools/driver.h"

namespace cimc {
namespace {

TEST(SideBySide, AnErrorOnEitherSideLetsTheOtherFinish) {
  int finished = 0;
  const auto work = [&] { ++finished; };
  const auto fail = [] { throw std::range_error("failed"); };
  const ThreadLimit one(1);  // So that one of these fails before its other side starts.
  EXPECT_THROW(run_side_by_side(fail, work), std::range_error);
  EXPECT_THROW(run_side_by_side(work, fail), std::range_error);
  EXPECT_EQ(finished, 2);
}

}  // namespace
}  // namespace cimc
