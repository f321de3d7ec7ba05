#pragma once

#include <charconv>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace keyweir {

// Joins many short pieces. Unlike a string's `append` it is compiled in line, where a literal costs one
// store.
class TextBuilder {
 public:
  template <class... Pieces>
  [[gnu::always_inline]] void add(const Pieces&... pieces) {
    char* at = extend((std::string_view(pieces).size() + ...));
    (put(at, pieces), ...);
  }
  void add_number(std::uint64_t number) {
    constexpr std::size_t most_digits = 20;
    char* at = extend(most_digits);
    size_ = std::to_chars(at, at + most_digits, number).ptr - room_.data();
  }

  std::string_view view() const { return {room_.data(), size_}; }
  // Keeps its memory.
  void clear() { size_ = 0; }

 private:
  [[gnu::always_inline]] static void put(char*& at, std::string_view piece) {
    if (!piece.empty()) std::memcpy(at, piece.data(), piece.size());
    at += piece.size();
  }
  [[gnu::always_inline]] char* extend(std::size_t count) {
    size_ += count;
    if (size_ > room_.size()) grow();
    return room_.data() + size_ - count;
  }
  [[gnu::cold, gnu::noinline]] void grow() { room_.resize(2 * size_); }

  std::string room_;
  std::size_t size_ = 0;
};

}  // namespace keyweir
