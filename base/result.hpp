#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

namespace keyweir {

// Why something failed, in words for a person. It never holds a secret.
struct Error {
  std::string message;
};

// A mistake in a file or on the command line. The program prints it and exits with 2; a reload keeps what it
// had.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class T, class E = Error>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

// `return {};` is success.
template <class E>
class [[nodiscard]] Result<void, E> {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `{}` would then fill the room for an error with zeros
  Result() {}
  Result(E error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  const E& error() const { return error_.value(); }

 private:
  std::optional<E> error_;
};

// For commands, where a failure ends the program.
template <class T>
T or_throw(Result<T> result) {
  if (!result) throw UserError(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace keyweir
