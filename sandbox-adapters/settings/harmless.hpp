#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Which values are known to be no secret. Each function gives its own result back unchanged.
namespace keyweir {

// Stands in for a value that the box is not shown.
inline constexpr std::string_view withheld_value = "keyweir-withheld";

// Whether the name of a variable, header, flag or setting says that its value is a secret.
bool names_secret(std::string_view name);
// Whether part of it reads as generated, and not as words.
bool looks_generated(std::string_view text);
bool is_switch(std::string_view value);
// Such as `${TOKEN}`, which names a value and holds none.
bool is_reference(std::string_view value);

// With no password, and with `withheld_value` for each part of its path or query that may be a secret.
// Nothing if it is no URL, or if programs could disagree on where its log-in ends.
std::optional<std::string> harmless_url(std::string_view url);
// The same for a git remote, which may also be a path or `user@host:path`, and is often named by an ID.
std::optional<std::string> harmless_remote(std::string_view url);
// A variable's value, if neither it nor its name suggests a secret. A URL loses its password.
std::optional<std::string> harmless_value(std::string_view name, std::string_view value);

// The passwords of the URLs in any text, unless they are references.
std::vector<std::string_view> find_url_passwords(std::string_view text);
// The text with `withheld_value` for each of these parts of it, which are in order.
std::string with_stand_ins(std::string_view text, const std::vector<std::string_view>& secrets);

// These put `withheld_value` for each word that may be a secret, by its look or by the flag before it.
std::vector<std::string> harmless_arguments(const std::vector<std::string>& arguments);
std::string harmless_text(std::string_view command_or_prose);

}  // namespace keyweir
