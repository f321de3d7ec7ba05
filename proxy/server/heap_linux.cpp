#include <malloc.h>

#include "proxy/server/heap.hpp"

namespace keyweir {

// `malloc_trim` leaves the top of each thread's heap, which glibc by itself lets grow to 64 MiB.
void limit_free_memory() {
  ::mallopt(M_TRIM_THRESHOLD, 256 << 10);
  ::mallopt(M_MMAP_THRESHOLD,
            4 << 20);  // or the line above would fix it at 128 KiB, and map each large buffer
}

void release_free_memory() { ::malloc_trim(0); }

}  // namespace keyweir
