#include <malloc.h>

#include "proxy/heap.hpp"

namespace keyweir {

void release_free_memory() { ::malloc_trim(0); }

}  // namespace keyweir
