#pragma once

#include <cstdint>

namespace keyweir {

// The order of one request's life. It does no I/O: the `Exchange` tells it each event and performs the action
// that it returns, whose outcome is the next event.
class ExchangeState {
 public:
  enum class Phase : std::uint8_t {
    admit,
    authorize,     // a decision is being made, by the policy or by a person
    read_body,     // the decision needs more of the body
    discard_body,  // denied, but the client hears that only once it has sent everything
    fetch_credential,
    gather_body,  // the credential needs the whole body, as a signature does
    attach,       // to the body that is at hand, away from the loop if it is large
    connect,
    relay,
    flush,   // the origin has answered and gone, and the scrubber still holds some of the response
    record,  // the end: every later event is ignored
  };

  enum class Event : std::uint8_t {
    // What an action came to.
    admitted,
    answered,  // by the proxy itself
    needs_body,
    denied,
    denied_after_body,
    granted,
    upheld,  // by a review
    credential_ready,
    needs_rewriting,  // of a large body that was taken in before the grant
    attached,
    connected,
    request_sent,
    // From the box.
    body_grew,
    request_ended,
    // From the origin.
    upgraded,
    origin_ended,     // before the scrubber
    success_relayed,  // the box has a whole 2xx response
    early_success,    // the same, while the body is still being sent or the origin has yet to end its stream
    other_relayed,    // or any other
    origin_declined,  // it did not act on the request, which can be sent again
    origin_hung_up,   // a reused connection closed with no answer, and the request is safe to repeat
    origin_lost,
    // At any time.
    reloaded,
    reconsider,  // in its turn after a reload, or after a person's answer, an expiry or a job's decision
    failed,
    aborted,  // the box has left, or the proxy cuts the request
  };

  enum class Action : std::uint8_t {
    wait,
    authorize,
    await_turn,  // thousands hear of a reload at once, so each is judged again in a turn of its own
    review,      // checks that the grant still holds
    ask_for_body,
    fetch_credential,
    attach,
    connect,
    connect_afresh,  // with no connection from the pool
    send_request,
    end_request,
    // The endings. Exactly one is returned, as the phase becomes `record`.
    complete,
    deny,
    fail,
    abort,
  };

  static constexpr int most_attempts = 4;

  // An event that means nothing in the present phase gives `wait`.
  [[nodiscard]] Action on(Event event);

  Phase phase() const { return phase_; }
  // Whether the body is read although there is no origin to send it to.
  bool takes_body_in() const {
    return phase_ == Phase::read_body || phase_ == Phase::discard_body || phase_ == Phase::gather_body;
  }
  // Whether a box's or an origin's silence is what holds the request up.
  bool waits_for_peer() const { return takes_body_in() || phase_ == Phase::relay || phase_ == Phase::flush; }
  // The grant is in doubt, so both sides are paused and nothing is sent.
  bool is_under_review() const { return is_under_review_; }
  bool has_request_ended() const { return has_request_ended_; }
  bool has_response_ended() const { return has_response_ended_; }

 private:
  Action before_grant(Event event);
  Action review(Event event);
  Action before_relay(Event event);
  Action during_relay(Event event);
  Action lose_origin(Event event);
  Action enter(Phase next, Action action) {
    phase_ = next;
    return action;
  }

  Phase phase_ = Phase::admit;
  int attempts_ = 0;
  bool is_under_review_ = false;
  bool has_missed_connection_ = false;  // it came during a review, and was left in the pool
  bool has_request_ended_ = false;
  bool has_origin_ended_ = false;
  bool has_response_ended_ = false;  // toward the box
};

}  // namespace keyweir
