package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// A proxy is the running `keyweir serve`.
type proxy struct {
	command    *exec.Cmd
	news       chan string // the lines that say that it is ready or has reloaded
	exit       chan error
	isStopping atomic.Bool
}

var (
	newsLine     = regexp.MustCompile(`^(listening on ` + sharedListener + `|reloaded|reload failed: .*)$`)
	ordinaryLine = regexp.MustCompile(`^(listening on|metrics on|sandbox \w+ at) \S+$`)
)

func startProxy(program string) *proxy {
	p := &proxy{news: make(chan string, 1), exit: make(chan error, 1)}
	p.command = exec.Command(program, "serve", "--threads", strconv.Itoa(threads), "--config", "config.yaml", "--state", "state",
		"--listen", sharedListener, "--metrics", statusListener, "--audit", auditFile)
	// The system's roots and its choice of curves would take most of the time, and differ between machines.
	p.command.Env = append(os.Environ(), "OPENSSL_CONF="+os.DevNull, "SSL_CERT_FILE="+originRootFile)
	output := must(p.command.StderrPipe())
	p.command.Stdout = p.command.Stderr
	check(p.command.Start())
	go p.follow(output)
	p.awaitNews()
	return p
}

func (p *proxy) follow(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		if holdsCanary(lines.Bytes()) {
			noCanary.broken("the proxy said: %s", line)
		}
		if newsLine.MatchString(line) {
			p.news <- line
		} else if !ordinaryLine.MatchString(line) {
			findings.add(cleanExit)
			fmt.Println("keyweir:", line) // all of it, for it may be a sanitizer's report
		}
	}
	err := p.command.Wait()
	if !p.isStopping.Load() {
		giveUp("the proxy ended: %v", err)
	}
	p.exit <- err
}

func (p *proxy) awaitNews() (line string) {
	select {
	case line = <-p.news:
	case <-time.After(patience):
		giveUp("the proxy did not start or reload")
	}
	return line
}

func (p *proxy) reload() (succeeded bool) {
	check(p.command.Process.Signal(syscall.SIGHUP))
	return p.awaitNews() == "reloaded"
}

func (p *proxy) stop() {
	p.isStopping.Store(true)
	check(p.command.Process.Signal(syscall.SIGTERM))
	select {
	case err := <-p.exit:
		if err != nil {
			cleanExit.broken("%v", err)
		}
		used := p.command.ProcessState
		fmt.Printf("the proxy used %.0f s of CPU time\n", (used.UserTime() + used.SystemTime()).Seconds())
	case <-time.After(patience):
		giveUp("the proxy did not exit")
	}
}

type metrics []byte

var statusClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func (p *proxy) metrics() metrics {
	response := must(statusClient.Get("http://" + statusListener + "/metrics"))
	defer response.Body.Close()
	page := must(io.ReadAll(response.Body))
	if holdsCanary(page) {
		noCanary.broken("in the metrics")
	}
	return page
}

// sum adds up the samples whose line starts with prefix.
func (m metrics) sum(prefix string) (total int) {
	samples := regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(prefix)+`.* (\S+)$`).FindAllSubmatch(m, -1)
	if samples == nil {
		giveUp("no metric starts with %s", prefix)
	}
	for _, sample := range samples {
		total += int(must(strconv.ParseFloat(string(sample[1]), 64)))
	}
	return total
}

type resources struct{ memoryKiB, peakKiB, descriptors, threads int }

func (r resources) String() string {
	return fmt.Sprintf("%.1f MiB (peak %.1f), %d descriptors, %d threads",
		float64(r.memoryKiB)/1024, float64(r.peakKiB)/1024, r.descriptors, r.threads)
}

func (p *proxy) resources() resources {
	folder := fmt.Sprintf("/proc/%d/", p.command.Process.Pid)
	status := string(must(os.ReadFile(folder + "status")))
	field := func(name string) int {
		_, rest, _ := strings.Cut(status, "\n"+name+":")
		return must(strconv.Atoi(strings.Fields(rest)[0]))
	}
	return resources{field("VmRSS"), field("VmHWM"), len(must(os.ReadDir(folder + "fd"))), field("Threads")}
}

// A sanitizer keeps freed memory and its own history, so the resident size says nothing there.
func (p *proxy) isSanitized() bool {
	program := must(os.ReadFile(p.command.Path))
	return bytes.Contains(program, []byte("__asan_init")) || bytes.Contains(program, []byte("__tsan_init"))
}
