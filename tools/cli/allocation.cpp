// Weights and maps fill blocks of many megabytes, and a page fault for every 4 KiB of them takes up
// to a fifth of a command's time. So the command asks for huge pages; the library leaves that
// choice to its host. The sanitizers bring allocators of their own.

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <new>

void* operator new(std::size_t size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  auto* block = static_cast<char*>(std::malloc(size == 0 ? 1 : size));
  if (block == nullptr) throw std::bad_alloc();
  if (size >= 2 * kHugePage) {
    const std::size_t skip = -reinterpret_cast<std::uintptr_t>(block) % kHugePage;
    madvise(block + skip, (size - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return block;
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

#endif
