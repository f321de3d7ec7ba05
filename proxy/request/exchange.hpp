#pragma once

#include "policy/body/tool_listing.hpp"
#include "providers/models/model_call.hpp"
#include "providers/response/sink_with_jobs.hpp"
#include "proxy/http/kept_body.hpp"
#include "proxy/request/authorizer.hpp"
#include "proxy/request/exchange_state.hpp"
#include "proxy/request/side_job.hpp"
#include "proxy/upstream/pool.hpp"
#include "proxy/websocket/message_gate.hpp"

namespace keyweir {

// Does the I/O of one request, whatever the protocol on either side, in the order that `ExchangeState` gives.
class Exchange final : public LoopOwned, Pool::CheckoutObserver, SinkWithJobs {
 public:
  Exchange(SandboxContext& context, std::string_view address, RequestHead head,
           StreamHandle<ServerStream> client);
  void start(const ConnectionInfo& connection_info);

 private:
  using Phase = ExchangeState::Phase;
  using Event = ExchangeState::Event;
  using Action = ExchangeState::Action;
  using Next = std::optional<Event>;  // absent if there is nothing to tell yet

  // Both streams report under the same names, so each has its own observer.
  struct FromClient final : RequestObserver {
    explicit FromClient(Exchange& exchange) : self(exchange) {}
    void on_data(std::string_view bytes) override;
    void on_end(Fields& trailers) override;
    void on_drained() override { self.regulate(); }
    void on_bad_body(const Refusal& refusal) override { self.fail(refusal); }
    void on_client_gone() override { self.tell(Event::aborted); }
    Exchange& self;
  };
  struct FromOrigin final : ResponseObserver {
    explicit FromOrigin(Exchange& exchange) : self(exchange) {}
    void on_head(ResponseHead& head) override;
    void on_data(std::string_view bytes) override;
    void on_end(Fields& trailers) override;
    void on_drained() override { self.regulate(); }
    void on_failure(const Refusal& refusal, Retry retry) override { self.on_origin_failure(refusal, retry); }
    Exchange& self;
  };

  // Runs the state machine until it has to wait. No action calls this: each returns its outcome.
  void step(Next event);
  Next perform(Action action);
  // A fault of ours ends this request, and no other.
  template <class Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      on_fault(error);
    }
  }
  void on_fault(const std::exception& error);
  void tell(Event event);  // a guarded step
  void fail(const Refusal& refusal) override;
  Event failure(const Refusal& refusal);
  void on_notice(Notice notice) override;

  // Admit.
  Next admit_from(const ConnectionInfo& connection_info);
  Next answer_with_rules();

  // Authorize.
  Next authorize();
  Next review();
  bool awaits_continue() const { return head_.fields.lists("Expect", "100-continue"); }
  Next ask_for_body();

  // What the rules do after the grant, in exchange_rules.cpp.
  Next follow_rules();
  void decode_judged_form();
  void drop_judged_trailers();
  Result<void, Refusal> check_message_grant(const Grant& grant);
  Next judge_messages(std::string_view bytes);
  void resume_messages();
  void start_listing(ResponseHead& head);
  std::string filter_listing(std::string_view bytes);

  // Fetch the credential.
  Next fetch_credential();
  Next check_credential();
  Next attach_in_job();
  void run_job(std::size_t bytes, std::function<void()> work, std::function<void()> then) override;

  // Connect.
  Next connect(bool fresh);
  void on_connection() override;
  void on_no_connection(const Refusal& refusal) override;
  Result<void, Refusal> check_address(const IpAddress& address) const override;
  Next check_address_again();

  // Relay, in exchange_relay.cpp: the request, and then the response.
  Next send_request();
  Next attach();
  bool has_upload_backlog() const { return body_.has_unsent() || has_unjudged_bytes(); }
  Next send_piece();
  void resume_upload();
  Next end_if_sent();
  bool is_request_sent() const {
    return head_.body.is_empty() || (origin_ ? origin_->has_sent_all() : was_request_sent_);
  }
  void on_request_data(std::string_view bytes);
  Next gather(std::string_view bytes);
  Next send_up(std::string_view bytes, bool last);
  Next pass_on(std::string_view bytes, bool last);
  void on_request_end(Fields& trailers);
  Next end_request();
  void on_origin_failure(const Refusal& refusal, ResponseObserver::Retry retry);
  template <class Part>
  void relay(const Part& part);
  void time_hold_back();
  void end_hold_back();
  void work_off_backlog();
  void head(ResponseHead& head) override;
  void data(std::string_view bytes) override;
  void end(Fields& trailers) override;
  void end_if_whole();
  void send_down(std::string_view bytes);
  void end_response(const Fields& trailers);
  void regulate();
  void apply_back_pressure();
  void on_silence();

  // A call to a model, in exchange_models.cpp.
  Next start_model_call();
  void prepare_model_call();
  bool has_unjudged_bytes() const { return model_call_ && model_call_->has_backlog(); }
  Event refuse_model_call(const Refusal& refusal);
  void record_usage();

  // Record.
  void send_denial();
  void send_failure();
  void note_abort();
  void record();

  // An HTTP/2 origin's end may come well after the last byte, and an HTTP/1 box does not wait for it.
  bool is_answered() const {
    return state_.has_response_ended() || (client_ && client_->lacks_only_end() && !client_->congested());
  }
  bool has_succeeded() const { return audit_.status / 100 == 2; }
  std::size_t most_body_bytes() const { return snapshot_->limits.body_bytes; }

  ExchangeState state_;
  SandboxContext& context_;
  std::shared_ptr<const Snapshot> snapshot_;
  AuditScope audit_;
  RequestHead head_;
  StreamHandle<ServerStream> client_;  // null once the box has sent all and has its answer
  FromClient from_client_{*this};
  FromOrigin from_origin_{*this};

  std::optional<Authorizer> authorizer_;
  std::unique_ptr<MessageGate> messages_;
  HostedTools message_tools_;  // that all the messages on their way to the guard were granted
  std::unique_ptr<ToolListing> listing_;
  std::optional<Refusal> refusal_;  // what the box is told, if the request is denied or fails
  std::optional<Grant> grant_;
  Route::Protocol protocol_ = Route::Protocol::negotiated;
  std::unique_ptr<CredentialInjector> injector_;
  std::optional<Wakeup> wakeup_;
  std::optional<SideJob> job_;
  std::optional<RequestHead> outgoing_;
  ResponseFilter* filter_ = nullptr;
  std::unique_ptr<ModelCall> model_call_;

  Pool::Checkout checkout_{*this};
  StreamHandle<Stream> origin_;
  KeptBody body_{*context_.runtime().buffered_bytes, head_.body};
  Budget::Share kept_head_{*context_.runtime().buffered_bytes};
  Budget::Share kept_listing_{*context_.runtime().buffered_bytes};
  Budget::Share unfinished_upload_{context_.services().unfinished_uploads};
  Fields trailers_;

  Timer silence_{context_.loop(), [this] { on_silence(); }};
  Timer hold_back_{context_.loop(), [this] { end_hold_back(); }};
  Task message_turn_{context_.loop(), [this] { resume_messages(); }, context_.runtime().time_share.get()};
  Task turn_{context_.loop(), [this] { tell(Event::reconsider); }, context_.runtime().time_share.get()};
  Task backlog_{context_.loop(), [this] { work_off_backlog(); }, context_.runtime().time_share.get()};
  Task upload_turn_{context_.loop(), [this] { resume_upload(); }, context_.runtime().time_share.get()};

  int interim_responses_ = 0;
  bool was_reviewed_ = false;
  bool was_request_sent_ = false;  // whole, to an origin that has gone
  bool is_timing_hold_back_ = false;
};

// Starts an exchange for each request of a connection.
class ExchangeStarter : public RequestHandler {
 public:
  ExchangeStarter(SandboxContext& context, ConnectionInfo connection_info)
      : context_(context), connection_info_(std::move(connection_info)) {}

  void on_request(RequestHead head, StreamHandle<ServerStream> client) override;
  void on_bad_request(const Refusal& refusal, const RequestHead& head,
                      StreamHandle<ServerStream> client) override;

 protected:
  SandboxContext& context() const { return context_; }
  const std::string& client_address() const { return connection_info_.client; }

 private:
  SandboxContext& context_;
  ConnectionInfo connection_info_;
};

}  // namespace keyweir
