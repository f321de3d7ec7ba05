#include "proxy/request/exchange_state.hpp"

#include <random>
#include <set>

#include "support/catch.hpp"

using namespace keyweir;

namespace {

using Phase = ExchangeState::Phase;
using Event = ExchangeState::Event;
using Action = ExchangeState::Action;
using Script = std::vector<std::pair<Event, Action>>;

const Script to_authorize{{Event::admitted, Action::authorize}};
const Script to_connect{{Event::granted, Action::fetch_credential},
                        {Event::credential_ready, Action::connect}};
const Script to_relay{{Event::connected, Action::send_request}};
const Script origin_ends{{Event::origin_ended, Action::wait}};

// Checks that each event gives the action beside it.
ExchangeState play(std::initializer_list<Script> scripts, ExchangeState state = {}) {
  int step = 0;
  for (const Script& script : scripts) {
    for (const auto& [event, action] : script) {
      INFO("step " << ++step);
      REQUIRE(state.on(event) == action);
    }
  }
  return state;
}

ExchangeState relaying() { return play({to_authorize, to_connect, to_relay}); }

// Counts the actions of one request, and checks what must hold whatever the order of its events.
struct Witness {
  void see(Event event, Action action, const ExchangeState& state) {
    if (endings > 0) REQUIRE(action == Action::wait);
    endings += action >= Action::complete ? 1 : 0;
    REQUIRE((state.phase() == Phase::record) == (endings == 1));
    if (event == Event::failed || event == Event::aborted) REQUIRE(endings == 1);

    if (action == Action::authorize) REQUIRE(!(is_granted || is_denied));
    if (is_judging && event == Event::denied_after_body) is_denied = true;
    if (action == Action::fetch_credential) {
      REQUIRE((event == Event::granted && is_judging && !is_denied && !is_granted));
      is_granted = true;
    }
    if (action != Action::wait && action != Action::await_turn) is_judging = action == Action::authorize;
    if (event == Event::reconsider && is_granted && endings == 0) REQUIRE(action == Action::review);
    if (action == Action::review) REQUIRE(is_granted);
    if (action == Action::deny) REQUIRE(!is_granted);
    if (is_granted && (event == Event::reloaded || event == Event::reconsider)) is_in_doubt = true;
    if (event == Event::upheld) is_in_doubt = false;
    if (action == Action::send_request) REQUIRE(!is_in_doubt);
    if (action == Action::attach) REQUIRE((is_granted && connects == 0));
    if (action == Action::attach && event != Event::needs_rewriting) REQUIRE(state.has_request_ended());

    if (sends == connects && sends > 0 &&
        (event == Event::origin_ended || event == Event::success_relayed || event == Event::early_success))
      is_answered = true;
    if (action == Action::connect && event == Event::upheld) {
      REQUIRE(connects == sends + 1);  // the same attempt
    } else if (action == Action::connect || action == Action::connect_afresh) {
      REQUIRE((is_granted && !is_answered && ++connects == sends + 1));
      if (sends > 0) REQUIRE((event == Event::origin_declined || event == Event::origin_hung_up));
    }
    if (action == Action::send_request)
      REQUIRE((++sends == connects && sends <= ExchangeState::most_attempts));
    if (action == Action::end_request) REQUIRE((sends > 0 && sends == connects));
  }

  bool is_judging = false;
  bool is_granted = false;
  bool is_in_doubt = false;
  bool is_denied = false;
  bool is_answered = false;
  int connects = 0;
  int sends = 0;
  int endings = 0;
};

}  // namespace

TEST_CASE("an allowed request passes through each phase") {
  const Script rest{{Event::request_ended, Action::end_request},
                    {Event::request_sent, Action::wait},
                    {Event::origin_ended, Action::wait},
                    {Event::success_relayed, Action::complete}};
  CHECK(play({rest}, relaying()).phase() == Phase::record);
}

TEST_CASE("a held request is read whole, waits with the box paused, and goes on after a yes") {
  ExchangeState state = play({to_authorize, {{Event::needs_body, Action::ask_for_body}}});
  CHECK((state.takes_body_in() && state.waits_for_peer()));
  state = play({{{Event::body_grew, Action::authorize},
                 {Event::needs_body, Action::ask_for_body},
                 {Event::request_ended, Action::authorize}}},
               state);
  CHECK(!(state.takes_body_in() || state.waits_for_peer()));  // a person's silence is no time-out
  const Script answer{{Event::reconsider, Action::authorize}};
  play({answer, to_connect, to_relay, {{Event::success_relayed, Action::complete}}}, state);
  play({{{Event::reloaded, Action::await_turn}}, answer, {{Event::denied, Action::deny}}}, state);
  play({answer, {{Event::denied_after_body, Action::deny}}}, state);
}

TEST_CASE("a denial that must follow the body is final, whatever a reload says") {
  play({to_authorize,
        {{Event::denied_after_body, Action::ask_for_body},
         {Event::reloaded, Action::wait},
         {Event::reconsider, Action::wait},
         {Event::granted, Action::wait},
         {Event::request_ended, Action::deny}}});
}

TEST_CASE("a reload reviews the grant in each later phase, and fetches and sends nothing again") {
  const Script reload{{Event::reloaded, Action::await_turn},
                      {Event::reconsider, Action::review},
                      {Event::upheld, Action::wait}};
  play({to_authorize,
        {{Event::granted, Action::fetch_credential}},
        reload,
        {{Event::needs_body, Action::ask_for_body}, {Event::body_grew, Action::wait}},
        reload,
        {{Event::request_ended, Action::attach}},
        reload,
        {{Event::attached, Action::connect}},
        reload,
        to_relay,
        reload,
        {{Event::failed, Action::fail}}});
}

TEST_CASE("a connection that comes during a review is not used until the grant is upheld") {
  play({to_authorize,
        to_connect,
        {{Event::reloaded, Action::await_turn},
         {Event::connected, Action::wait},
         {Event::reconsider, Action::review},
         {Event::upheld, Action::connect}},
        to_relay});
}

TEST_CASE("a request is sent at most four times, and on a pooled connection only after the first decline") {
  const Script afresh{{Event::origin_declined, Action::connect_afresh}};
  play({{{Event::origin_declined, Action::connect}},
        to_relay,
        afresh,
        to_relay,
        afresh,
        to_relay,
        {{Event::origin_declined, Action::fail}}},
       relaying());
  play({{{Event::origin_hung_up, Action::connect_afresh}}, to_relay, {{Event::origin_lost, Action::fail}}},
       relaying());
}

TEST_CASE("an early answer ends the upload, unless it is a success") {
  play({{{Event::other_relayed, Action::complete}}}, relaying());
  const ExchangeState accepted = play({origin_ends, {{Event::success_relayed, Action::wait}}}, relaying());
  play({{{Event::request_ended, Action::end_request}, {Event::request_sent, Action::complete}}}, accepted);
  play({{{Event::origin_lost, Action::complete}}}, accepted);
}

TEST_CASE("a gathered body is sent to its end after an early success") {
  const ExchangeState accepted = play({to_authorize,
                                       {{Event::request_ended, Action::authorize}},
                                       to_connect,
                                       to_relay,
                                       origin_ends,
                                       {{Event::early_success, Action::wait}}});
  play({{{Event::request_sent, Action::complete}}}, accepted);
  play({{{Event::origin_lost, Action::complete}}}, accepted);
}

TEST_CASE("a success that is whole before the origin's end waits for that end") {
  const ExchangeState whole =
      play({{{Event::request_ended, Action::end_request}, {Event::early_success, Action::wait}}}, relaying());
  CHECK(whole.has_response_ended());
  play({{{Event::request_sent, Action::wait}}, origin_ends, {{Event::success_relayed, Action::complete}}},
       whole);
  play({origin_ends, {{Event::early_success, Action::wait}, {Event::request_sent, Action::complete}}}, whole);
  play({{{Event::origin_lost, Action::complete}}}, whole);
}

TEST_CASE("what the scrubber holds is relayed after the origin has gone") {
  const ExchangeState state =
      play({{{Event::origin_ended, Action::wait}, {Event::origin_lost, Action::wait}}}, relaying());
  CHECK(state.phase() == Phase::flush);
  play({{{Event::success_relayed, Action::complete}}}, state);
}

TEST_CASE("an upgrade opens the box's side again") {
  const ExchangeState state =
      play({{{Event::request_ended, Action::end_request}, {Event::upgraded, Action::wait}}}, relaying());
  CHECK(!state.has_request_ended());
}

TEST_CASE("an aborted request ignores the yes or the connection that it was waiting for") {
  const Script abort{{Event::aborted, Action::abort}};
  play({to_authorize, abort, {{Event::reconsider, Action::wait}, {Event::granted, Action::wait}}});
  play({to_authorize, to_connect, abort, {{Event::connected, Action::wait}, {Event::failed, Action::wait}}});
}

TEST_CASE("in any order of events, nothing is sent before a grant, and there is exactly one ending") {
  std::mt19937 random(15);
  std::set<Phase> phases;
  std::set<Action> actions;
  for (int request = 0; request < 3000; ++request) {
    ExchangeState state;
    Witness witness;
    for (int left = 150; left >= 0; --left) {
      const auto event = left == 0 ? Event::aborted : Event(random() % (unsigned(Event::aborted) + 1));
      // Most endings are passed over, or few requests would get far.
      ExchangeState ahead = state;
      if (left > 0 && ahead.on(event) >= Action::complete && random() % 32 != 0) continue;
      const Action action = state.on(event);
      witness.see(event, action, state);
      phases.insert(state.phase());
      actions.insert(action);
    }
    REQUIRE(witness.endings == 1);
  }
  CHECK(phases.size() == std::size_t(Phase::record) + 1);
  CHECK(actions.size() == std::size_t(Action::abort) + 1);
}
