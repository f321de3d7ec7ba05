#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/crypto/secret.hpp"

namespace keyweir::scrub {

// The ways to write some secrets, with no escapes. Old secrets are scrubbed for a day, so there may be tens
// of thousands, and all share one block of memory.
struct Literals {
  struct Literal {
    std::uint32_t start;  // in `texts`
    std::uint32_t size;
    // In base64, the digits on either side may share their bits between the secret and its neighbours.
    bool shares_digit_before;
    bool shares_digit_after;
    // These two are a LiteralSet's.
    std::uint32_t anchor_offset = 0;  // in the tail
    std::uint32_t anchor_hash = 0;
  };

  std::string_view text_of(const Literal& literal) const {
    return texts.reveal().substr(literal.start, literal.size);
  }

  Secret texts;
  std::vector<Literal> all;
};

struct Match {
  std::size_t begin;  // of the literal
  std::size_t end;
  std::size_t mask_begin;  // of what must be overwritten: the shared digits and the padding too
  std::size_t mask_end;
};

// A few neighbouring bytes, as a number.
using Gram = std::uint64_t;

// A Bloom filter whose two bits for a gram lie in one word.
class GramFilter {
 public:
  explicit GramFilter(std::size_t grams);

  void add(Gram gram) {
    words_[index_of(gram)] |= std::uint64_t{1} << first_bit(gram) | std::uint64_t{1} << second_bit(gram);
  }
  bool has_first_bit(Gram gram) const { return has_bit(gram, first_bit(gram)); }
  bool may_hold(Gram gram) const { return has_first_bit(gram) && has_bit(gram, second_bit(gram)); }

 private:
  // Only the highest bits of a product depend on all of a gram, so they go to the bit that is tested first.
  static std::uint64_t hash(Gram gram) { return gram * 0x9e3779b97f4a7c15; }
  static std::uint64_t first_bit(Gram gram) { return hash(gram) >> 58; }
  static std::uint64_t second_bit(Gram gram) { return hash(gram) >> 32 & 63; }
  std::size_t index_of(Gram gram) const { return hash(gram) >> 38 & last_index_; }
  bool has_bit(Gram gram, std::uint64_t bit) const { return (words_.data()[index_of(gram)] >> bit & 1) != 0; }

  std::vector<std::uint64_t> words_;
  std::size_t last_index_;
};

// Finds any number of literals while reading only a sample of the text. A long one is known by its tail,
// which is all but its first few bytes. Each literal has an anchor, a piece of its tail, and all anchors have
// one size. A gram is read every `stride` bytes, so one falls inside each anchor, and the text around it is
// examined only if some anchor holds that gram.
class LiteralSet {
 public:
  // None may be empty.
  explicit LiteralSet(Literals literals);

  std::size_t anchor_size() const { return anchor_size_; }

  // Appends every occurrence, in no order.
  void find(std::string_view text, std::vector<Match>& matches) const;

 private:
  using Literal = Literals::Literal;

  std::size_t stride() const { return anchor_size_ - gram_size_ + 1; }
  // Eight bytes must be readable at `bytes`.
  Gram load_gram(const char* bytes) const {
    Gram gram = 0;
    std::memcpy(&gram, bytes, sizeof gram);
    return gram & gram_mask_;
  }
  Gram gram_at(std::string_view text, std::size_t at) const;
  std::size_t next_suspect(std::string_view text, std::size_t sample) const;
  std::size_t choose_anchor(std::string_view tail) const;
  Match match_of(const Literal& literal, std::string_view text, std::size_t tail_begin) const;
  void match_anchor_at(std::string_view text, std::size_t at, std::vector<Match>& matches) const;

  Literals literals_;  // by their anchors' hashes
  std::size_t anchor_size_;
  std::size_t gram_size_;
  Gram gram_mask_ = 0;
  GramFilter grams_;
  GramFilter first_grams_;
};

}  // namespace keyweir::scrub
