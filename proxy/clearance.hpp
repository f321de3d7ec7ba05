#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "policy/body/reader.hpp"
#include "policy/oversight.hpp"
#include "proxy/admission.hpp"
#include "proxy/logbook.hpp"
#include "proxy/worker.hpp"

namespace keyweir {

// Gets one request its grant. Deciding is pure, so this does what a decision asks for: it reads the body,
// waits for a person, and charges the limits. It always goes by the worker's newest snapshot.
class Clearance {
 public:
  struct Waiting {
    bool wants_body;
  };
  using Outcome = std::variant<Refusal, Grant, Waiting>;

  // `on_news` is called from the loop when a person has answered or a rule has expired.
  Clearance(Worker& worker, const RequestHead& head, Origin origin, Admitted admitted, Logbook& logbook,
            std::function<void()> on_news);
  Clearance(const Clearance&) = delete;
  Clearance& operator=(const Clearance&) = delete;
  ~Clearance();

  // Call it at first, and then on each piece of body, news or reload for as long as it is waiting.
  Outcome advance(const BodySoFar& body);
  // Decides again on a request that is under way, whose body may be gone.
  Result<Grant, Refusal> review();

  const Contents& contents() const { return contents_; }
  // Whether a person is, or is about to be, asked.
  bool is_held() const { return is_gathering_for_hold_ || question_; }
  void withdraw();

 private:
  class Alarm;
  struct Question;

  Request request();
  Outcome pursue(Request& request, const BodySoFar& body);
  // No answer means that it has been approved.
  std::optional<Outcome> hold(Hold hold, const Request& request, const BodySoFar& body);
  bool is_ready_to_show(const BodySoFar& body) const;
  Outcome charge(Grant grant);
  void watch_expiry(const Grant& grant);

  Worker& worker_;
  const RequestHead& head_;
  const Origin origin_;
  const Admitted admitted_;
  Logbook& logbook_;
  std::function<void()> on_news_;

  std::shared_ptr<const TemporaryGrants::List> temporary_;
  Contents contents_;
  std::size_t contents_bytes_ = 0;
  Budget::Share kept_{*worker_.runtime().buffered_bytes};
  std::unique_ptr<BodyReader> reader_;
  std::unique_ptr<Question> question_;
  std::unique_ptr<Alarm> alarm_;
  bool is_gathering_for_hold_ = false;
  bool is_approved_ = false;
};

}  // namespace keyweir
