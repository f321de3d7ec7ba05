#pragma once

#include <memory>
#include <span>
#include <string>

#include "providers/sites.hpp"

namespace keyweir {

// Overwrites the box's own credentials in a form as it streams. The body keeps its length.
class FormCleaner {
 public:
  // Null unless one of these accounts' APIs would read a credential from this request's body.
  static Result<std::unique_ptr<FormCleaner>, Refusal> make(std::span<const Account* const> accounts,
                                                            const RequestHead& head);

  // `boundary` is empty unless the form is multipart.
  FormCleaner(CredentialPlaces keys, std::string_view boundary);

  // Appends to `out` what may be sent now.
  Result<void, Refusal> write(std::string_view bytes, bool last, std::string& out);

 private:
  // Each takes a name or a value, or a part of one, from the front of `rest`. False if more must come first.
  bool take_pair(std::string_view& rest, bool last, std::string& out);
  bool take_part(std::string_view& rest, bool last, std::string& out);
  bool overwrite_names(std::string& part_head) const;

  CredentialPlaces keys_;
  std::string delimiter_;
  std::string held_;
  bool in_value_;
  bool is_dropping_ = false;
};

}  // namespace keyweir
