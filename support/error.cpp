#include "support/error.h"

#include <fmt/format.h>

namespace cimc::inline support {

Error::Error(std::string_view where, std::string_view cause, std::string_view remedy)
    : std::runtime_error(fmt::format("{}: {}; {}", where, cause, remedy)) {}

void internal_error(std::string_view what, std::source_location at) {
  const std::string_view path = at.file_name();
  throw std::logic_error(fmt::format("internal error at {}:{}: {}; please report this",
                                     path.substr(path.rfind('/') + 1), at.line(), what));
}

}  // namespace cimc::inline support
