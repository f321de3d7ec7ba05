#include <malloc/malloc.h>

#include "proxy/heap.hpp"

namespace keyweir {

void release_free_memory() { ::malloc_zone_pressure_relief(nullptr, 0); }

}  // namespace keyweir
