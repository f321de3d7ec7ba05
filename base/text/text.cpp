#include "base/text/text.hpp"

#include <charconv>
#include <cstring>
#include <limits>
#include <numeric>

namespace keyweir {
namespace {

std::optional<char> escape_at(std::string_view text, std::size_t percent) {
  if (text.size() - percent < 3) return std::nullopt;
  unsigned char byte = 0;
  const char* digits = text.data() + percent + 1;
  if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
  return static_cast<char>(byte);
}

void append_escape(std::string& out, char c) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  const auto byte = static_cast<unsigned char>(c);
  out += {'%', digits[byte >> 4], digits[byte & 15]};
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (to_lower(c) == to_lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Eight bytes in lower case. Each sum carries into a byte's top bit if that byte is past the letter.
std::uint64_t lower_word(const char* bytes) {
  constexpr std::uint64_t each = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  const std::uint64_t low = word & (0x7f * each);
  const std::uint64_t capitals = (low + (0x80 - 'A') * each) & ~(low + (0x7f - 'Z') * each) & ~word;
  return word | (capitals & (0x80 * each)) >> 2;
}

}  // namespace

// A word at a time, since a request's fields are compared with dozens of names.
bool differs_only_in_case(std::string_view a, std::string_view b) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  if (a.size() < word)
    return std::equal(a.begin(), a.end(), b.begin(),
                      [](char x, char y) { return to_lower(x) == to_lower(y); });
  const std::size_t last = a.size() - word;
  for (std::size_t at = 0; at < last; at += word) {
    if (lower_word(a.data() + at) != lower_word(b.data() + at)) return false;
  }
  return lower_word(a.data() + last) == lower_word(b.data() + last);
}

bool icontains(std::string_view text, std::string_view part) {
  const auto reads_as = [](char c, char wanted) { return to_lower(c) == wanted; };
  return part.empty() ||
         std::search(text.begin(), text.end(), part.begin(), part.end(), reads_as) != text.end();
}

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = to_lower(c);
  return result;
}

std::string to_upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - ('a' - 'A')) : c;
  return result;
}

std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string shortened(std::string_view text, std::size_t most) {
  return std::string(text.substr(0, most)).append(text.size() > most ? "..." : "");
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  pieces.reserve(8);
  for (;;) {
    const std::size_t end =
        separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const auto count = parse_number(digits);
  const std::string_view name = trim(text.substr(digits.size()));
  for (const Unit& unit : units) {
    if (count && iequals(name, unit.name) &&
        *count <= std::numeric_limits<std::uint64_t>::max() / unit.size) {
      return *count * unit.size;
    }
  }
  return std::nullopt;
}

std::string percent_decode(std::string_view text) {
  std::string result(text.substr(0, text.find('%')));
  for (std::size_t i = result.size(); i < text.size(); ++i) {
    const auto decoded = text[i] == '%' ? escape_at(text, i) : std::nullopt;
    result += decoded.value_or(text[i]);
    if (decoded) i += 2;
  }
  return result;
}

bool has_bad_escape(std::string_view text) {
  for (std::size_t i = text.find('%'); i != std::string_view::npos; i = text.find('%', i + 1)) {
    if (!escape_at(text, i)) return true;
  }
  return false;
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string result;
  for (const char c : text) {
    if (is_letter(c) || is_digit(c) || contains("-._~", {&c, 1}) || contains(keep, {&c, 1})) {
      result += c;
    } else {
      append_escape(result, c);
    }
  }
  return result;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (is_printable(c)) {
      result += c;
    } else {
      append_escape(result, c);
    }
  }
  return result;
}

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    if (is_printable(c)) {
      out += c;
    } else {
      append_escape(out, c);
    }
  }
  out += '"';
}

std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> candidates) {
  std::optional<std::string_view> best;
  std::size_t best_distance = std::clamp<std::size_t>(word.size() / 2, 2, 4) + 1;
  for (const std::string_view candidate : candidates) {
    if (word.size() > candidate.size() + best_distance) continue;
    if (const std::size_t distance = edit_distance(word, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace keyweir
