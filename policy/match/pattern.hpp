#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace keyweir {

// Stands for `%2F` in a decoded path, which can hold no control byte of its own.
inline constexpr char escaped_slash = '\x01';

// Decodes each escape once, and keeps `%2F` apart from `/`.
std::string decode_path(std::string_view path);

// Decoded pieces of text, with a `*` between each and the next.
using Glob = std::vector<std::string>;

// Cuts at each `*`, and decodes nothing.
Glob split_glob(std::string_view text);

// A whole-text RE2 match on bytes. It is compiled when first used, since most rules of a large policy never
// are. Safe to share between threads.
class Regex {
 public:
  explicit Regex(std::string expression);
  // `*` is any text.
  static Regex of(const Glob& glob);

  // Throws if the expression cannot be compiled. RE2 itself cannot fail to answer: short of memory for its
  // DFA, it goes on with its NFA.
  bool matches(std::string_view text) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct Segment {
  bool any_depth = false;  // `**`
  Glob glob{};
};

// One part of a path's narrow reading.
struct PathPiece {
  enum class Kind : std::uint8_t {
    literal,
    any_depth,       // nothing, or a slash and any text
    name_start,      // one byte but a slash, `%2F` and `;`
    within_name,     // any number of those
    within_segment,  // likewise, and `;`
  };

  Kind kind;
  std::string text{};  // of a literal, decoded
};

// A rule's path, in both of its readings.
struct PathPattern {
  static Result<PathPattern> parse(std::string_view text);

  // Whether the rule grants this decoded path.
  bool matches_narrowly(std::string_view path) const;

  std::vector<PathPiece> pieces;  // of what it grants
  Regex narrow;                   // the same
  // For a PathIndex: in lower case, cut at `%2F` too, and without parameters and empty segments. Whatever
  // matches narrowly also matches these.
  std::vector<Segment> broad;
};

}  // namespace keyweir
