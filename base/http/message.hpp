#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/text.hpp"

// HTTP messages as every protocol version presents them.
namespace keyweir {

struct Field {
  std::string_view name;
  std::string_view value;
};

// Header or trailer fields with their order, letter case and repeats, in one block of memory.
// Names are looked up in any letter case. A change invalidates the views that were handed out.
class Fields {
  struct Entry {
    std::uint32_t start;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

 public:
  class Iterator {
   public:
    Iterator(const Fields& fields, std::size_t index) : fields_(&fields), index_(index) {}
    Field operator*() const { return (*fields_)[index_]; }
    void operator++() { ++index_; }
    bool operator==(const Iterator&) const = default;

   private:
    const Fields* fields_;
    std::size_t index_;
  };

  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Field operator[](std::size_t index) const { return view(entries_[index]); }

  // The first.
  std::optional<std::string_view> find(std::string_view name) const {
    return may_have(name) ? search(name) : std::nullopt;
  }
  std::size_t count(std::string_view name) const;
  // The members of a comma-separated field, over all its lines.
  std::vector<std::string_view> list(std::string_view name) const;
  bool lists(std::string_view name, std::string_view member) const;
  template <class Visitor>
  void for_each_member(std::string_view name, Visitor visit) const {
    if (!may_have(name)) return;
    for (const Field field : *this) {
      if (!iequals(field.name, name)) continue;
      for (std::size_t start = 0, end = 0; start < field.value.size(); start = end + 1) {
        end = std::min(field.value.find(',', start), field.value.size());
        const std::string_view member = trim(field.value.substr(start, end - start));
        if (!member.empty()) visit(member);
      }
    }
  }

  // For a usual head, so that it is not grown a field at a time.
  void make_room();
  // Neither argument may be a view of these fields.
  void add(std::string_view name, std::string_view value);
  void add_first(std::string_view name, std::string_view value);
  // Leaves one field of this name, where the first one stood.
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  template <class Predicate>
  void remove_if(Predicate predicate) {
    std::erase_if(entries_, [&](const Entry& entry) { return predicate(view(entry)); });
  }

 private:
  Field view(const Entry& entry) const {
    const char* name = bytes_.data() + entry.start;
    return {{name, entry.name_size}, {name + entry.name_size, entry.value_size}};
  }
  Entry store(std::string_view name, std::string_view value);
  std::optional<std::string_view> search(std::string_view name) const;

  // Most names that are looked up are not there, and one bit for each name that was added shows it.
  static constexpr std::uint64_t bit_of(std::string_view name) {
    return std::uint64_t{1} << (name.empty() ? 0 : (5 * name.size() + (name.front() | ' ')) % 64);
  }
  bool may_have(std::string_view name) const { return (names_ & bit_of(name)) != 0; }

  std::string bytes_;
  std::vector<Entry> entries_;
  std::uint64_t names_ = 0;
};

// What follows a head. Codecs write Content-Length and Transfer-Encoding from this, not from the fields.
struct BodyLength {
  enum class Kind : std::uint8_t { none, exact, unknown };
  Kind kind = Kind::none;  // with `none`, a response to HEAD keeps its Content-Length field
  std::uint64_t bytes = 0;

  static constexpr BodyLength exactly(std::uint64_t bytes) { return {Kind::exact, bytes}; }
  static constexpr BodyLength unknown() { return {Kind::unknown}; }
  bool is_exact() const { return kind == Kind::exact; }
  bool is_unknown() const { return kind == Kind::unknown; }
  bool is_empty() const { return !is_unknown() && bytes == 0; }
};

struct RequestHead {
  std::string method;
  std::string target;
  Fields fields;  // HTTP/2's :authority is the Host field
  BodyLength body;
};

struct ResponseHead {
  unsigned status = 0;
  std::string reason;
  Fields fields;
  BodyLength body;  // unknown after a 101: the new protocol's bytes are the body

  bool is_interim() const { return status < 200 && status != 101; }
  bool is_success() const { return status / 100 == 2; }
};

// RFC 9110's `token`: a method or a field name.
bool is_token(std::string_view text);
// Free of spaces and control bytes.
bool is_target_text(std::string_view text);
// Free of the control bytes that could end a field early.
bool is_field_value(std::string_view text);

}  // namespace keyweir
