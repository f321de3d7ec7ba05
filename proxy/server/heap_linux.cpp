#include <malloc.h>

#include "proxy/server/heap.hpp"

namespace keyweir {

// `malloc_trim` leaves the top of each thread's heap, which glibc by itself lets grow to 64 MiB.
void limit_free_memory() {
  ::mallopt(M_TRIM_THRESHOLD, 256 << 10);
  // The line above alone would fix this one at 128 KiB, and each large buffer would be mapped.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

void release_free_memory() { ::malloc_trim(0); }

}  // namespace keyweir
