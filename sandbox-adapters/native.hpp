#pragma once

#include "sandbox-adapters/adapter.hpp"

// The adapters for the systems' own isolators.
namespace keyweir {

std::unique_ptr<Adapter> make_bwrap();  // on Linux only
std::unique_ptr<Adapter> make_seatbelt();

// For a box that shares the host's loopback: has the proxy listen on a free port there. Throws UserError.
HostPort open_proxy_on_loopback(RunServices& services);

// Throws UserError if the spec names an image or a runtime.
void refuse_image(const BoxSpec& spec);

}  // namespace keyweir
