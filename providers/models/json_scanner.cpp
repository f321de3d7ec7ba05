#include "providers/models/json_scanner.hpp"

#include <cstring>
#include <utility>

#include "base/text/text.hpp"
#include "providers/scrub/alphabet.hpp"

namespace keyweir {
namespace {

bool is_in_literal(char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '+' || c == '.'; }

// Whether `end` is escaped. `is_escaped` says so of `start`.
bool follows_backslash(const char* start, const char* end, bool is_escaped) {
  const char* run = end;
  while (run != start && run[-1] == '\\') --run;
  return ((end - run) % 2 == 1) != (run == start && is_escaped);
}

// Passes over whole blocks in which each quote has exactly one backslash before it, as source code's have.
// The two bytes before `at` must belong to the string.
const char* past_escaped_quotes(const char* at, const char* end) {
  using scrub::load_block;
  const auto may_close = [](const char* bytes) {
    return (load_block(bytes) == '"') & ((load_block(bytes - 1) != '\\') | (load_block(bytes - 2) == '\\'));
  };
  constexpr std::ptrdiff_t size = sizeof(scrub::Block);
  while (end - at >= 2 * size && !scrub::anywhere(may_close(at) | may_close(at + size))) at += 2 * size;
  return at;
}

// How many bytes come before the first quote or backslash.
std::size_t plain_run(std::string_view bytes) {
  std::size_t run = 0;
  for (; run + sizeof(scrub::Block) <= bytes.size(); run += sizeof(scrub::Block)) {
    const scrub::Block block = scrub::load_block(bytes.data() + run);
    const scrub::Block stops = (block == '"') | (block == '\\');
    if (scrub::anywhere(stops)) return run + scrub::first_set_lane(stops);
  }
  while (run < bytes.size() && bytes[run] != '"' && bytes[run] != '\\') ++run;
  return run;
}

// A surrogate stays one, since no name that matters has any.
void append_code_unit(std::string& text, unsigned unit) {
  const auto add = [&](unsigned byte) { text += static_cast<char>(byte); };
  if (unit < 0x80) return add(unit);
  if (unit >= 0x800) add(0xe0 | unit >> 12);
  add(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
  add(0x80 | (unit & 0x3f));
}

}  // namespace

void JsonScanner::reset() {
  expected_ = Expected::document;
  token_ = Token::none;
  depth_ = unheard_from_ = 0;
  offset_ = 0;
  is_escaped_ = false;
  hex_digits_left_ = 0;
}

// A call has tens of thousands of tokens, each too short to pay for a function call.
[[gnu::flatten]] void JsonScanner::write(std::string_view bytes) {
  const char* const end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end && !has_failed();) {
    for (; token_ == Token::none; ++at, ++offset_) {
      if (at == end || has_failed()) return;
      read_punctuation(*at);
    }
    if (at == end) return;
    const std::size_t taken = token_ == Token::skipped_string ? skip_string({at, end})
                              : token_ == Token::literal      ? read_literal({at, end})
                                                              : read_string({at, end});
    at += taken;
    offset_ += taken;
  }
}

std::size_t JsonScanner::skip_string(std::string_view bytes) {
  const char* const end = bytes.data() + bytes.size();
  const char* const start = bytes.data();
  const bool is_escaped = std::exchange(is_escaped_, false);
  for (const char* at = start;;) {
    const auto* quote = static_cast<const char*>(std::memchr(at, '"', static_cast<std::size_t>(end - at)));
    if (quote == nullptr) {
      is_escaped_ = follows_backslash(start, end, is_escaped);
      return bytes.size();
    }
    if (!follows_backslash(start, quote, is_escaped)) {
      token_ = Token::none;
      return static_cast<std::size_t>(quote + 1 - start);
    }
    at = quote == start ? quote + 1 : past_escaped_quotes(quote + 1, end);
  }
}

std::size_t JsonScanner::read_string(std::string_view bytes) {
  std::size_t taken = 0;
  if (is_escaped_ || hex_digits_left_ > 0) {
    read_escape(bytes[taken++]);
  } else {
    const std::size_t room = std::min(bytes.size(), most_text_bytes - text_.size());
    taken = plain_run(bytes.substr(0, room));
    if (taken < room && bytes[taken] == '"') {
      pass_text(text_.empty() ? bytes.substr(0, taken) : text_.append(bytes, 0, taken));
      token_ = Token::none;
      return taken + 1;
    }
    text_.append(bytes, 0, taken);
    is_escaped_ = taken < room;
    if (is_escaped_) ++taken;
  }
  if (text_.size() >= most_text_bytes) {
    pass_text(std::string_view(text_).substr(0, most_text_bytes));
    token_ = Token::skipped_string;
  }
  return taken;
}

void JsonScanner::read_escape(char c) {
  constexpr auto none = std::string_view::npos;
  if (!std::exchange(is_escaped_, false)) {
    const std::size_t digit = std::string_view("0123456789abcdef").find(to_lower(c));
    if (digit == none) expected_ = Expected::nothing_valid;
    code_unit_ = code_unit_ << 4 | static_cast<unsigned>(digit & 0xf);
    if (--hex_digits_left_ == 0 && !has_failed()) append_code_unit(text_, code_unit_);
  } else if (c == 'u') {
    hex_digits_left_ = 4;
    code_unit_ = 0;
  } else if (const std::size_t index = std::string_view(R"("\/bfnrt)").find(c); index != none) {
    text_ += std::string_view("\"\\/\b\f\n\r\t")[index];
  } else {
    expected_ = Expected::nothing_valid;
  }
}

void JsonScanner::pass_text(std::string_view text) {
  token_ == Token::key ? handler_.on_key(text) : handler_.on_string(text);
}

std::size_t JsonScanner::read_literal(std::string_view bytes) {
  std::size_t taken = 0;
  while (taken < bytes.size() && is_in_literal(bytes[taken])) ++taken;
  text_.append(bytes, 0, std::min(taken, most_text_bytes - text_.size()));
  if (taken == bytes.size()) return taken;
  token_ = Token::none;
  // Some parsers would take any other word for a string.
  const std::string_view text = text_;
  if (!is_digit(text.front()) && text.front() != '-' && text != "true" && text != "false" && text != "null") {
    expected_ = Expected::nothing_valid;
  } else if (is_heard()) {
    handler_.on_literal(text);
  }
  return taken;
}

void JsonScanner::read_punctuation(char c) {
  if (c == ' ' || c == '\n' || c == '\r' || c == '\t') return;
  switch (std::exchange(expected_, Expected::nothing_valid)) {
    case Expected::document:
      if (c == '{' || c == '[') start_value(c);
      return;
    case Expected::value_or_close:
      return c == ']' ? close(false) : start_value(c);
    case Expected::value:
      return start_value(c);
    case Expected::key_or_close:
      if (c == '}') return close(true);
      [[fallthrough]];
    case Expected::key:
      if (c == '"') start_string(is_heard() ? Token::key : Token::skipped_string, Expected::colon);
      return;
    case Expected::colon:
      if (c == ':') expected_ = Expected::value;
      return;
    case Expected::comma_or_close:
      if (c == ',') expected_ = is_object_[depth_ - 1] ? Expected::key : Expected::value;
      if (c == '}' || c == ']') close(c == '}');
      return;
    case Expected::padding:
    case Expected::nothing_valid:
      return;
  }
}

void JsonScanner::start_value(char c) {
  if (c == '"') {
    start_string(is_heard() && handler_.wants_string() ? Token::wanted_string : Token::skipped_string,
                 Expected::comma_or_close);
  } else if ((c == '{' || c == '[') && depth_ < most_depth) {
    is_object_[depth_++] = c == '{';
    expected_ = c == '{' ? Expected::key_or_close : Expected::value_or_close;
    if (is_heard() && !handler_.on_open(c == '{')) unheard_from_ = depth_;
  } else if (is_in_literal(c)) {
    token_ = Token::literal;
    expected_ = Expected::comma_or_close;
    text_.assign(1, c);
  }
}

void JsonScanner::start_string(Token token, Expected next) {
  token_ = token;
  expected_ = next;
  string_start_ = offset_;
  text_.clear();
}

void JsonScanner::close(bool is_object) {
  if (is_object_[depth_ - 1] != is_object) return;
  expected_ = depth_ == 1 ? Expected::padding : Expected::comma_or_close;
  if (is_heard()) handler_.on_close();
  if (depth_-- == unheard_from_) unheard_from_ = 0;
}

}  // namespace keyweir
