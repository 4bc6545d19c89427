#include "tools/api/side_by_side.h"

#include <tbb/parallel_invoke.h>

#include <exception>

namespace cimc::inline tools {

// An exception that reached TBB would cancel the other side's parallel loops. Those return as if
// they were done, and their caller would go on with half of its results.
void run_side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  const auto attempt = [](const std::function<void()>& work) -> std::exception_ptr {
    try {
      work();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  };
  std::exception_ptr errors[2];
  tbb::parallel_invoke([&] { errors[0] = attempt(first); }, [&] { errors[1] = attempt(second); });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace cimc::inline tools
