#include "providers/mediation.hpp"

#include <fmt/core.h>

#include "providers/aws_request.hpp"
#include "providers/capture.hpp"
#include "providers/response_guard.hpp"
#include "providers/scrub/scrubber.hpp"

namespace keyweir {
namespace {

constexpr Duration priming_interval{250};

// Counts the fetches that one request waits for. It starts at one, for the request itself.
struct Wait {
  std::function<void()> ready;
  std::shared_ptr<CallbackGate> gate;
  std::optional<CredentialCache::Outcome> outcome;
  std::atomic<int> pending{1};

  void arrive() {
    if (--pending == 0) gate->call(ready);
  }
};

class SiteMediation final : public Mediation {
 public:
  SiteMediation(const MediationSettings& settings, const Site& site, const Account* granted,
                const Grant& grant, const RequestHead& head)
      : settings_(settings),
        site_(site),
        origin_(grant.origin()),
        capture_(Capture::find(site, granted, head)) {
    swaps_refresh_token_ = capture_ && capture_->may_swap_refresh_token(origin_) && !head.body.is_empty();
    if (grant.provider().empty()) return;
    if (granted == nullptr || !granted->provider->serves(origin_)) {
      refusal_ = Refusal{RefusalCode::secret_unavailable,
                         fmt::format("The provider '{}' may not send its secret to {}.", grant.provider(),
                                     origin_.to_string())};
      return;
    }
    account_ = granted;
    if (const auto chosen = choose_credential(head); !chosen) refusal_ = chosen.error();
  }

  bool has_secrets() override {
    if (refusal_) return true;
    if (needs_value()) value_ = account_->cache->at_hand();
    return !lacks_value() && is_primed();
  }

  bool fetch(std::function<void()> ready) override {
    if (has_secrets()) return true;
    wait_ = std::make_shared<Wait>();
    wait_->ready = std::move(ready);
    wait_->gate = settings_.gate;
    if (lacks_value()) await_value();
    if (!is_primed()) await_others();
    return --wait_->pending == 0;
  }

  Result<void, Refusal> fetched() override {
    if (wait_ && wait_->pending == 0 && wait_->outcome) {
      const auto& outcome = *wait_->outcome;
      if (outcome) {
        value_ = *outcome;
      } else {
        refusal_ = outcome.error();
      }
      wait_.reset();
    }
    if (refusal_) return *refusal_;
    if (lacks_value()) return Refusal{RefusalCode::secret_unavailable, "The secret has not been fetched."};
    return {};
  }

  std::shared_ptr<const ClientIdentity> client_identity() const override {
    return value_ ? value_->identity : nullptr;
  }

  bool needs_body() const override { return swaps_refresh_token_ || (aws_ && aws_->needs_body()); }

  Result<void, Refusal> attach(RequestHead& head, std::string* body) override {
    if (auto ready = fetched(); !ready) return ready;
    if (auto removed = remove_own_credentials(head); !removed) return removed;
    if (capture_) {
      head.fields.remove("Range");
      head.fields.set("Accept-Encoding", "identity");
    }
    offer_readable_codings(head.fields);
    if (swaps_refresh_token_ && body != nullptr) {
      if (auto swapped = capture_->swap_refresh_token(head, *body); !swapped) return swapped;
    }

    if (captured_)
      return captured_->slot->write(head, captured_->slot->render(captured_->token.reveal()).reveal());
    if (!attaches_secret_) return {};
    for (const Field field : value_->claim_fields) head.fields.add(field.name, field.value);
    if (!aws_) return slot_->write(head, value_->rendered[slot_index_].reveal());
    if (!head.fields.find("Host")) head.fields.add("Host", origin_.authority());
    aws_->sign(head, value_->credential, body);
    return {};
  }

  bool rewrites_body() const override { return aws_ && aws_->has_signed_chunks(); }

  Result<void, Refusal> rewrite_body(std::string_view bytes, bool last, std::string& out) override {
    if (rewrites_body()) return aws_->sign_chunks(bytes, last, out);
    out += bytes;
    return {};
  }

  void clean_trailers(Fields& trailers) const override { site_.places.remove_from(trailers); }

  ResponseFilter& filter_response(ResponseSink& next) override {
    const auto drop_value = [this] {
      if (attaches_secret_) account_->cache->reject(value_);
    };
    return guard_.emplace(ResponseGuard::Options{site_, capture_.get(), settings_.buffered_bytes.get(),
                                                 settings_.max_body_bytes, drop_value},
                          next);
  }

 private:
  // A captured token if the box shows its placeholder, else the provider's own secret.
  Result<void, Refusal> choose_credential(const RequestHead& head) {
    const Provider& provider = *account_->provider;
    slot_index_ = provider.slot_index(origin_, head);
    slot_ = &provider.slots[slot_index_];
    captured_ = account_->captured_token_in(head, *slot_);
    if (captured_) {
      auto known = account_->remember_captured(captured_->token.reveal());
      if (!known) return known.error();
      captured_known_ = *std::move(known);
      return {};
    }
    attaches_secret_ = provider.has_token() && slot_->kind != Slot::Kind::none;
    if (!attaches_secret_ || slot_->kind != Slot::Kind::sigv4) return {};
    aws_ = std::make_unique<AwsRequest>(settings_.buffered_bytes.get(), settings_.max_body_bytes);
    return aws_->read(*slot_, head);
  }

  bool needs_value() const {
    return attaches_secret_ || (account_ != nullptr && account_->provider->client_certificate);
  }

  bool lacks_value() const { return needs_value() && !value_; }

  // A lone provider whose value is at hand has nobody to wait for.
  bool is_primed() const {
    return (value_ && site_.accounts.size() == 1) || SteadyClock::now() < site_.primed_until.load();
  }

  void await_value() {
    ++wait_->pending;
    auto known = account_->cache->get([wait = wait_](const CredentialCache::Outcome& outcome) {
      wait->outcome = outcome;
      wait->arrive();
    });
    if (!known) return;
    wait_->outcome = std::move(known);
    --wait_->pending;
  }

  // The origin may echo any of its providers' secrets, and only those that were fetched can be scrubbed.
  void await_others() {
    bool settled = true;
    for (const Account* account : site_.accounts) {
      if (!account->provider->has_token()) continue;
      ++wait_->pending;
      if (account->cache->prime([wait = wait_] { wait->arrive(); })) {
        settled = false;
      } else {
        --wait_->pending;
      }
    }
    if (settled) site_.primed_until = SteadyClock::now() + priming_interval;
  }

  Result<void, Refusal> remove_own_credentials(RequestHead& head) const {
    site_.places.remove_from(head);
    // A path cannot do without its segment, so a stranger's key there becomes the placeholder.
    for (const Account* account : site_.with_path_slot) {
      const Slot& slot = account->provider->slots[account->provider->slot_index(origin_, head)];
      if (slot.kind != Slot::Kind::path) continue;
      if (auto written = slot.write(head, account->placeholder); !written) return written;
    }
    return {};
  }

  const MediationSettings& settings_;
  const Site& site_;
  const Origin origin_;
  std::optional<Refusal> refusal_;

  const Account* account_ = nullptr;  // null if the grant names no provider
  const Slot* slot_ = nullptr;
  std::size_t slot_index_ = 0;
  bool attaches_secret_ = false;
  std::optional<Account::CapturedToken> captured_;  // attached in place of the secret
  KnownValues::Group captured_known_;
  std::shared_ptr<Wait> wait_;
  std::shared_ptr<const Fetched> value_;
  std::unique_ptr<AwsRequest> aws_;

  std::unique_ptr<Capture> capture_;
  bool swaps_refresh_token_ = false;
  std::optional<ResponseGuard> guard_;
};

}  // namespace

std::unique_ptr<Mediation> start_mediation(const MediationSettings& settings, const Site& site,
                                           const Account* granted, const Grant& grant,
                                           const RequestHead& head) {
  return std::make_unique<SiteMediation>(settings, site, granted, grant, head);
}

}  // namespace keyweir
