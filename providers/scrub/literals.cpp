#include "providers/scrub/literals.hpp"

#include <algorithm>
#include <bit>

#include "base/text/text.hpp"

namespace keyweir::scrub {
namespace {

constexpr std::size_t longest_anchor = 64;
// A stray `%` or `\` takes the start of an escaped secret into an escape of its own, at most as in `\u1234`.
constexpr std::size_t longest_head = 5;
constexpr std::size_t shortest_tail = 16;  // a shorter one could be an ordinary word
constexpr std::size_t least_filter_words = 1024;
// Past this size a filter is kept denser, since a sparse one would no longer fit the processor's cache.
constexpr std::size_t most_sparse_filter_words = 16384;

std::string_view head_of(std::string_view literal) {
  return literal.substr(0, std::min(longest_head, literal.size() - std::min(literal.size(), shortest_tail)));
}

std::string_view tail_of(std::string_view literal) { return literal.substr(head_of(literal).size()); }

std::uint32_t hash_of(std::string_view anchor) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(anchor));
}

std::size_t anchor_size_for(const Literals& literals) {
  std::size_t size = longest_anchor;
  for (const auto& literal : literals.all) size = std::min(size, tail_of(literals.text_of(literal)).size());
  return size;
}

// Long grams are rarely met by chance; short ones leave a short anchor some stride.
std::size_t gram_size_for(std::size_t anchor_size) {
  return std::min(anchor_size, std::clamp<std::size_t>(anchor_size / 2, 4, sizeof(Gram)));
}

bool is_base64_digit(char c) { return is_letter(c) || is_digit(c) || contains("+/-_", {&c, 1}); }

}  // namespace

GramFilter::GramFilter(std::size_t grams)
    : words_(std::bit_ceil(
          std::max(std::clamp(grams, least_filter_words, most_sparse_filter_words), grams / 4))),
      last_index_(words_.size() - 1) {}

LiteralSet::LiteralSet(Literals literals)
    : literals_(std::move(literals)),
      anchor_size_(anchor_size_for(literals_)),
      gram_size_(gram_size_for(anchor_size_)),
      grams_(literals_.all.size() * stride()),
      first_grams_(literals_.all.size()) {
  std::memset(&gram_mask_, 0xff, gram_size_);
  for (Literal& literal : literals_.all) {
    const std::string_view tail = tail_of(literals_.text_of(literal));
    literal.anchor_offset = static_cast<std::uint32_t>(choose_anchor(tail));
    const std::string_view anchor = tail.substr(literal.anchor_offset, anchor_size_);
    literal.anchor_hash = hash_of(anchor);
    for (std::size_t at = 0; at < stride(); ++at) grams_.add(gram_at(anchor, at));
    first_grams_.add(gram_at(anchor, 0));
  }
  std::sort(literals_.all.begin(), literals_.all.end(),
            [](const Literal& a, const Literal& b) { return a.anchor_hash < b.anchor_hash; });
}

// Near the end, because tokens begin with text that others share and anyone can send. One that does not
// repeat itself, because it cannot then be met at every byte of a text.
std::size_t LiteralSet::choose_anchor(std::string_view tail) const {
  const std::size_t last = tail.size() - anchor_size_;
  for (std::size_t offset = last + 1; offset-- > 0;) {
    const std::string_view anchor = tail.substr(offset, anchor_size_);
    if (!contains(anchor.substr(1), anchor.substr(0, gram_size_))) return offset;
  }
  return last;
}

Gram LiteralSet::gram_at(std::string_view text, std::size_t at) const {
  if (at + sizeof(Gram) <= text.size()) return load_gram(text.data() + at);
  Gram gram = 0;
  std::memcpy(&gram, text.data() + at, gram_size_);
  return gram;
}

// Every byte of every download passes here, so the loop calls nothing.
std::size_t LiteralSet::next_suspect(std::string_view text, std::size_t sample) const {
  const std::size_t step = stride();
  const std::size_t end = text.size() - std::min(text.size(), sizeof(Gram) - 1);
  while (sample < end && !grams_.has_first_bit(load_gram(text.data() + sample))) sample += step;
  return sample;
}

void LiteralSet::find(std::string_view text, std::vector<Match>& matches) const {
  for (std::size_t sample = stride() - 1; (sample = next_suspect(text, sample)) + gram_size_ <= text.size();
       sample += stride()) {
    if (!grams_.may_hold(gram_at(text, sample))) continue;
    for (std::size_t at = sample + 1 - stride(); at <= sample && at + anchor_size_ <= text.size(); ++at) {
      if (first_grams_.may_hold(gram_at(text, at))) match_anchor_at(text, at, matches);
    }
  }
}

Match LiteralSet::match_of(const Literal& literal, std::string_view text, std::size_t tail_begin) const {
  const std::string_view head = head_of(literals_.text_of(literal));
  const std::size_t begin = tail_begin - (text.substr(0, tail_begin).ends_with(head) ? head.size() : 0);
  const std::size_t end = tail_begin + literal.size - head.size();
  Match match{begin, end, begin, end};
  if (literal.shares_digit_before && begin > 0 && is_base64_digit(text[begin - 1])) --match.mask_begin;
  if (literal.shares_digit_after && end < text.size() && is_base64_digit(text[end])) {
    const std::string_view padding = text.substr(end + 1, 2);
    match.mask_end += 1 + std::min(padding.find_first_not_of('='), padding.size());
  }
  return match;
}

void LiteralSet::match_anchor_at(std::string_view text, std::size_t at, std::vector<Match>& matches) const {
  const std::uint32_t hash = hash_of(text.substr(at, anchor_size_));
  const auto is_before = [hash](const Literal& literal) { return literal.anchor_hash < hash; };
  for (auto literal = std::partition_point(literals_.all.begin(), literals_.all.end(), is_before);
       literal != literals_.all.end() && literal->anchor_hash == hash; ++literal) {
    const std::size_t offset = literal->anchor_offset;
    if (offset <= at && text.substr(at - offset).starts_with(tail_of(literals_.text_of(*literal))))
      matches.push_back(match_of(*literal, text, at - offset));
  }
}

}  // namespace keyweir::scrub
