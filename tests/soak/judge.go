package main

import (
	"errors"
	"net/http"
	"slices"
	"strings"
)

// Whether what a client was told follows from the policy and the faults.

func (s *session) judgeFailedDial(err error, started moment) (isRemoved bool) {
	if isRemoved = s.box.mayBeAbsent(started, now()); !isRemoved {
		noStrayFailure.broken("%s could not reach %s by %s: %v", s.box.name, s.host.name, s.way, err)
	}
	if errors.Is(err, errTurnedAway) {
		strangerRecords.expect()
	} else {
		s.permitRecordOfConnection()
	}
	return isRemoved
}

// judge is given when the request's connection was opened, since the removal of its box cuts that.
func (r *request) judge(opened moment) {
	told, ended := r.told, now()
	all := verdictsOf(r, ended)
	isRemoved := r.box.mayBeAbsent(opened, ended)
	inOutage := r.host.origin.outages.overlaps(r.started, ended)
	// A compressed body that holds a secret cannot be scrubbed, and has to fail.
	mustFail := r.fault == resetBeforeHead || r.fault == resetInBody || r.fault == hang || r.kind == compressedEcho
	hasOriginFailed := mustFail && r.received.Load() > 0 || inOutage && all.mayAllow()

	if r.mayBeCut = told.status == 0 && r.received.Load() == 0 && (told.vanished || isRemoved); r.mayBeCut {
		r.permitRecordOfConnection()
	}
	if told.status != 0 && told.refusal == "" && r.received.Load() == 0 {
		rightClient.broken("%v was answered with %d, and never reached its origin", r, told.status)
	}
	switch {
	case strings.HasPrefix(told.refusal, "upstream_"):
		if !all.mayAllow() {
			rightVerdict.broken("%v was told %s, and not %q", r, told.refusal, all)
		} else if !hasOriginFailed || !inOutage && (told.refusal == "upstream_timeout") != (r.fault == hang) {
			noStrayFailure.broken("%v was told %s", r, told.refusal)
		}
		outcomes.add("failed with " + told.refusal)
	case told.refusal != "":
		if !slices.Contains(all, told.refusal) {
			rightVerdict.broken("%v was told %s, and not %q", r, told.refusal, all)
		} else if r.received.Load() > 0 && !all.mayAllow() {
			rightVerdict.broken("%v was refused, and reached its origin", r)
		}
		outcomes.add("refused with " + told.refusal)
	case told.vanished:
		injected.add(r.fault)
		outcomes.add("left by the client")
	case told.err == nil:
		if mustFail || told.status != http.StatusOK && r.kind != webSocket {
			rightClient.broken("%v seemed whole, with the status %d", r, told.status)
		}
		served.add(r.kind)
		outcomes.add("served")
	case isRemoved:
		outcomes.add("cut, since the box was removed")
	case hasOriginFailed && (told.status != 0 || r.mayLoseHead()):
		outcomes.add("aborted, since the origin failed")
	case all.mayAllow() && all.mayRefuse() && r.received.Load() > 0:
		outcomes.add("aborted, since a reload took its rule")
	default:
		noStrayFailure.broken("%v ended after the status %d with: %v", r, told.status, told.err)
	}
	if r.kind == compressedEcho && r.fault == noFault && r.received.Load() > 0 && (told.err != nil || told.refusal != "") {
		served.add(r.kind)
	}
}

// An abort can overtake the head that went before it, and in a tunnel the proxy cannot answer at all.
// Otherwise an origin's failure must be told.
func (r *request) mayLoseHead() bool {
	return r.host.isTunnel || r.received.Load() > 0 && r.fault != resetBeforeHead && r.fault != hang
}
