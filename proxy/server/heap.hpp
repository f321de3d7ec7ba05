#pragma once

namespace keyweir {

// Bounds the free memory that `release_free_memory` cannot reach. Call it before the event loops start.
void limit_free_memory();

// Gives the heap's free pages back to the system. Other threads may have to wait for it.
void release_free_memory();

}  // namespace keyweir
