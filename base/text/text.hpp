#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Letter case is ASCII's alone here: no locale may change what a host or a path means.
namespace keyweir {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }
constexpr bool is_printable(char c) { return c >= ' ' && c <= '~'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

// For texts of one size.
bool differs_only_in_case(std::string_view a, std::string_view b);

constexpr bool iequals(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  if (!std::is_constant_evaluated()) return differs_only_in_case(a, b);
  return std::equal(a.begin(), a.end(), b.begin(), [](char x, char y) { return to_lower(x) == to_lower(y); });
}
constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}
constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// `part` is in lower case.
bool icontains(std::string_view text, std::string_view part);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::string_view trim(std::string_view text);

// In any letter case.
template <class Names>
bool is_among(std::string_view name, const Names& names) {
  return std::any_of(names.begin(), names.end(), [&](std::string_view each) { return iequals(each, name); });
}

// At most `most` bytes of it, and then `...` if there were more.
std::string shortened(std::string_view text, std::size_t most);

// Cuts at any of `separators` and keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Digits only: no sign, space or overflow.
std::optional<std::uint64_t> parse_number(std::string_view text);

struct Unit {
  std::string_view name;
  std::uint64_t size;
};
// A whole number and one of `units`, in any letter case.
std::optional<std::uint64_t> parse_quantity(std::string_view text, std::span<const Unit> units);

// Decodes each well-formed `%XX` once and leaves any other `%`.
std::string percent_decode(std::string_view text);
bool has_bad_escape(std::string_view text);
// Encodes all but letters, digits, `-._~` and `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});

// Makes a stranger's text safe in a terminal, header or log: all but printable ASCII becomes `%XX`.
std::string printable(std::string_view text);
// Appends `printable(text)` as a JSON string. Any bytes give valid JSON, which a JSON library does not
// promise.
void append_json_string(std::string& out, std::string_view text);

// The candidate that `word` is most likely a misspelling of, if one is near.
std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace keyweir
