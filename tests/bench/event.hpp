#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

// A server-sent event that says when it was sent, by a clock that all processes share.
namespace bench {

inline constexpr std::size_t events_per_stream = 100;
inline constexpr std::string_view stamp_key = "\"sent_ns\":";

inline std::int64_t monotonic_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Shaped like a piece of a language model's answer.
inline std::string stamped_event() {
  return fmt::format(
      "event: content_block_delta\n"
      R"(data: {{"type":"content_block_delta","index":0,"delta":{{"type":"text_delta","text":" the next words"}},)"
      "{}{}}}\n\n",
      stamp_key, monotonic_nanoseconds());
}

inline std::int64_t stamp_of(const std::string& event) {
  return std::stoll(event.substr(event.find(stamp_key) + stamp_key.size()));
}

}  // namespace bench
