#include <fmt/format.h>
#include <sys/resource.h>
#include <tbb/task_arena.h>

#include <new>

#include "support/files.h"
#include "support/text.h"
#include "tools/cli/parser.h"
#include "tools/driver.h"

namespace {

using namespace cimc;

/// Each tensor that `run` saves has a file of its own until the end.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int complain(std::string_view message, int status) {
  std::fputs(fmt::format("cimc: error: {}\n", printable(message)).c_str(), stderr);
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  const cli::Invocation invocation = cli::parse_command_line(argc, argv);
  if (!invocation.command) return invocation.status;
  set_verbosity(invocation.verbosity);
  remove_unfinished_files_on_signals();
  allow_many_open_files();
  // Stages size their own pools, such as ONNX Runtime's, by the arena that they run in.
  const ThreadLimit limit(invocation.threads);
  tbb::task_arena arena(invocation.threads > 0 ? invocation.threads : tbb::task_arena::automatic);
  arena.execute(invocation.command);
  return 0;
} catch (const Error& error) {
  return complain(error.what(), cli::kBadInput);
} catch (const std::filesystem::filesystem_error& error) {
  return complain(error.what(), cli::kBadInput);
} catch (const std::bad_alloc&) {
  return complain("out of memory; use fewer --threads, or a smaller model or input",
                  cli::kBadInput);
} catch (const std::exception& error) {
  return complain(error.what(), cli::kInternalError);
}
