#include <malloc/malloc.h>

#include "proxy/server/heap.hpp"

namespace keyweir {

void limit_free_memory() {}  // the call below covers every zone

void release_free_memory() { ::malloc_zone_pressure_relief(nullptr, 0); }

}  // namespace keyweir
