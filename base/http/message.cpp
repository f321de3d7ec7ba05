#include "base/http/message.hpp"

#include "base/text/char_set.hpp"

namespace keyweir {

std::optional<std::string_view> Fields::search(std::string_view name) const {
  for (const Field field : *this) {
    if (iequals(field.name, name)) return field.value;
  }
  return std::nullopt;
}

std::size_t Fields::count(std::string_view name) const {
  return std::count_if(entries_.begin(), entries_.end(),
                       [&](const Entry& entry) { return iequals(view(entry).name, name); });
}

std::vector<std::string_view> Fields::list(std::string_view name) const {
  std::vector<std::string_view> members;
  for_each_member(name, [&](std::string_view member) { members.push_back(member); });
  return members;
}

bool Fields::lists(std::string_view name, std::string_view member) const {
  bool is_listed = false;
  for_each_member(name, [&](std::string_view each) { is_listed = is_listed || iequals(each, member); });
  return is_listed;
}

Fields::Entry Fields::store(std::string_view name, std::string_view value) {
  const Entry entry{static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(name.size()),
                    static_cast<std::uint32_t>(value.size())};
  bytes_.append(name).append(value);
  names_ |= bit_of(name);
  return entry;
}

void Fields::make_room() {
  entries_.reserve(16);
  bytes_.reserve(512);
}

void Fields::add(std::string_view name, std::string_view value) {
  if (entries_.empty()) make_room();
  entries_.push_back(store(name, value));
}

void Fields::add_first(std::string_view name, std::string_view value) {
  add(name, value);
  std::rotate(entries_.begin(), entries_.end() - 1, entries_.end());
}

void Fields::set(std::string_view name, std::string_view value) {
  const auto named = [&](const Entry& entry) { return iequals(view(entry).name, name); };
  const auto first = std::find_if(entries_.begin(), entries_.end(), named);
  if (first == entries_.end()) return add(name, value);
  entries_.erase(std::remove_if(first + 1, entries_.end(), named), entries_.end());
  if (view(*first).value != value) *first = store(std::string(view(*first).name), value);
}

void Fields::remove(std::string_view name) {
  if (may_have(name)) remove_if([&](const Field& field) { return iequals(field.name, name); });
}

bool is_token(std::string_view text) {
  static constexpr CharSet allowed([](char c) {
    return is_letter(c) || is_digit(c) || contains("!#$%&'*+-.^_`|~", {&c, 1});
  });
  return !text.empty() && allowed.has_all(text);
}

bool is_target_text(std::string_view text) {
  static constexpr CharSet allowed([](char c) { return c != ' ' && !is_control(c); });
  return allowed.has_all(text);
}

bool is_field_value(std::string_view text) {
  static constexpr CharSet allowed([](char c) { return !is_control(c) || c == '\t'; });
  return allowed.has_all(text);
}

}  // namespace keyweir
