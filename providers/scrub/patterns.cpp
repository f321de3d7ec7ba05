#include "providers/scrub/patterns.hpp"

#include <openssl/crypto.h>

#include <algorithm>
#include <unordered_set>

#include "base/crypto/crypto.hpp"
#include "base/http/message.hpp"

namespace keyweir {
namespace scrub {
namespace {

constexpr int escape_layers = 2;           // such as a URL inside JSON
constexpr std::size_t longest_escape = 6;  // \u002F
constexpr std::size_t escape_margin = 28;  // for an escape's own digits, and for a start in the middle of one
constexpr std::size_t base64_margin = 4;   // two shared digits and the padding
constexpr std::size_t shortest_base64 = 4;      // fewer digits would match nearly any text
constexpr std::size_t reach_granularity = 512;  // so that the hold-back does not give a secret's length away

class LiteralList {
 public:
  void add_forms_of(std::string_view secret) {
    first_form_ = literals_.all.size();
    add(std::string(secret));
    add(percent_decode(secret));  // what we read if an encoder leaves the secret's own escapes alone
    std::string form_encoded(secret);
    std::replace(form_encoded.begin(), form_encoded.end(), ' ', '+');
    add(std::move(form_encoded));
    if (is_token(secret)) add(to_lower(secret));  // as a field's name
    for (std::size_t shift = 0; shift < 3; ++shift) add_base64(secret, shift);
  }

  Literals take() { return std::move(literals_); }

 private:
  // The digits that the secret alone decides, when `shift` bytes of a group come before it.
  void add_base64(std::string_view secret, std::size_t shift) {
    Secret shifted(std::string(shift, '\0'));
    shifted.append(secret);
    const std::size_t bits = shifted.reveal().size() * 8;
    const std::size_t first = (shift * 8 + 5) / 6;
    if (bits / 6 < first + shortest_base64) return;
    for (const auto encode : {to_base64, to_base64url}) {
      std::string digits = encode(shifted.reveal());
      digits.resize(bits / 6);
      digits.erase(0, first);
      add(std::move(digits), shift != 0, bits % 6 != 0);
    }
  }

  void add(std::string text, bool shares_digit_before = false, bool shares_digit_after = false) {
    const auto forms = std::span(literals_.all).subspan(first_form_);
    const auto is_it = [&](const auto& form) { return literals_.text_of(form) == text; };
    if (!text.empty() && std::none_of(forms.begin(), forms.end(), is_it)) {
      literals_.all.push_back({static_cast<std::uint32_t>(literals_.texts.reveal().size()),
                               static_cast<std::uint32_t>(text.size()), shares_digit_before,
                               shares_digit_after});
      literals_.texts.append(text);
    }
    OPENSSL_cleanse(text.data(), text.size());
  }

  Literals literals_;
  std::size_t first_form_ = 0;  // of the latest secret
};

// Each of a provider's tokens may come with the same client secret.
Literals literals_of(std::span<const std::string_view> secrets) {
  LiteralList list;
  std::unordered_set<std::string_view> seen;
  for (const std::string_view secret : secrets) {
    if (seen.insert(secret).second) list.add_forms_of(secret);
  }
  return list.take();
}

Alphabet alphabet_for(const Literals& literals) {
  const Alphabet token(Alphabet::Kind::token);
  return token.spans(literals.texts.reveal()) ? token : Alphabet(Alphabet::Kind::line);
}

std::size_t longest_of(const Literals& literals) {
  std::size_t longest = 0;
  for (const auto& literal : literals.all) longest = std::max(longest, literal.size + base64_margin);
  return longest;
}

std::size_t reach_of(const Literals& literals) {
  return (longest_of(literals) * longest_escape + reach_granularity - 1) / reach_granularity *
         reach_granularity;
}

// In whole blocks, which are quicker to walk.
std::size_t widest_gap_of(const Literals& literals) {
  return (longest_of(literals) + escape_margin + sizeof(Block) - 1) / sizeof(Block) * sizeof(Block);
}

void join_overlapping(std::vector<Match>& matches) {
  std::sort(matches.begin(), matches.end(), [](const Match& a, const Match& b) { return a.begin < b.begin; });
  std::size_t last = 0;
  for (const Match next : matches) {
    Match& joined = matches[last];
    if (next.begin < joined.end) {
      joined = {joined.begin, std::max(joined.end, next.end), std::min(joined.mask_begin, next.mask_begin),
                std::max(joined.mask_end, next.mask_end)};
    } else {
      matches[++last] = next;
    }
  }
  matches.resize(last + 1);
}

template <class Place>
void relocate(std::span<Match> matches, Place place) {
  for (Match& match : matches) {
    match = {place(match.begin), place(match.end), place(match.mask_begin), place(match.mask_end)};
  }
}

}  // namespace

std::string masked(std::string_view text, const std::vector<Match>& matches) {
  std::string result(text);
  for (const Match& match : matches) {
    std::fill_n(result.data() + match.mask_begin, match.mask_end - match.mask_begin, mask_character);
  }
  return result;
}

}  // namespace scrub

SecretPatterns::SecretPatterns(std::span<const std::string_view> secrets,
                               std::shared_ptr<const SecretPatterns> earlier, scrub::Vectors vectors)
    : SecretPatterns(scrub::literals_of(secrets), std::move(earlier), vectors) {}

SecretPatterns::SecretPatterns(scrub::Literals literals, std::shared_ptr<const SecretPatterns> earlier,
                               scrub::Vectors vectors)
    : alphabet_(scrub::alphabet_for(literals)),
      reach_(scrub::reach_of(literals)),
      widest_gap_(scrub::widest_gap_of(literals)),
      next_escape_(scrub::choose_escape_finder(scrub::repertoire_of(literals.texts.reveal()), vectors)),
      literals_(std::move(literals)),
      shortest_(literals_.anchor_size()),
      earlier_(std::move(earlier)) {
  if (!earlier_) return;
  if (earlier_->alphabet_.kind() == scrub::Alphabet::Kind::line) alphabet_ = earlier_->alphabet_;
  reach_ = std::max(reach_, earlier_->reach_);
  shortest_ = std::min(shortest_, earlier_->shortest_);
}

// NOLINTNEXTLINE(misc-no-recursion): once for each earlier set
std::vector<scrub::Match> SecretPatterns::find(std::string_view text) const {
  auto matches = earlier_ ? earlier_->find(text) : std::vector<scrub::Match>();
  search(text, scrub::escape_layers, matches);
  if (!matches.empty()) scrub::join_overlapping(matches);
  return matches;
}

// A secret stands in the text as it is, or else it holds an escape that the finder knows. So only the stretch
// around such escapes is decoded: as far as a delimiter, or a gap between them that no match could span.
// NOLINTNEXTLINE(misc-no-recursion): as deep as `layers`
void SecretPatterns::search(std::string_view text, int layers, std::vector<scrub::Match>& matches) const {
  if (text.size() < literals_.anchor_size()) return;
  literals_.find(text, matches);
  if (layers == 0) return;
  // A secret that is no token may hold any byte, even a line end that an outer layer had escaped.
  const bool has_delimiters = alphabet_.kind() == scrub::Alphabet::Kind::token;
  std::string buffer;
  for (std::size_t escape = next_escape_(text, 0); escape < text.size();) {
    const std::string_view before = text.substr(0, escape).substr(escape - std::min(escape, widest_gap_));
    const std::size_t begin = escape - (has_delimiters ? alphabet_.trailing_run(before) : before.size());
    std::size_t end = escape + 1;
    while (escape < end) {
      const std::size_t from = end;
      const std::string_view after = text.substr(from, widest_gap_);
      end += has_delimiters ? alphabet_.leading_run(after) : after.size();
      escape = next_escape_(text, end - from < widest_gap_ ? end : from);
    }
    if (end - begin <= literals_.anchor_size()) continue;
    const std::size_t earlier = matches.size();
    for (const auto escaping : {scrub::Escaping::percent, scrub::Escaping::json})
      search_unescaped(text.substr(begin, end - begin), escaping, layers, buffer, matches);
    scrub::relocate(std::span(matches).subspan(earlier), [&](std::size_t place) { return begin + place; });
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as `layers`
void SecretPatterns::search_unescaped(std::string_view text, scrub::Escaping escaping, int layers,
                                      std::string& buffer, std::vector<scrub::Match>& matches) const {
  if (text.find(static_cast<char>(escaping)) == std::string_view::npos) return;
  const std::string_view plain = scrub::unescape(text, escaping, buffer);
  const std::size_t earlier = matches.size();
  if (plain.size() < text.size()) search(plain, layers - 1, matches);
  if (matches.size() == earlier) return;
  std::vector<std::size_t> origins;
  scrub::unescape(text, escaping, buffer, &origins);
  scrub::relocate(std::span(matches).subspan(earlier), [&](std::size_t place) { return origins[place]; });
}

}  // namespace keyweir
