//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/quire/quire/cmd/quire/internal/editor"
)

// What xterm sends for keys and around a paste, and the request to mark pastes, with which each prompt starts.
const (
	up, down, left, home = "\x1b[A", "\x1b[B", "\x1b[D", "\x1b[H"
	enter, altEnter      = "\r", "\x1b\r"
	ctrlC, ctrlD, ctrlW  = "\x03", "\x04", "\x17"
	altB, backspace      = "\x1bb", "\x7f"
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	promptStart          = `\x1b\[\?2004h`
)

// terminal is a pseudo-terminal. A program has the device, and the test has the keyboard and the output.
type terminal struct {
	t                *testing.T
	keyboard, device *os.File

	mutex  sync.Mutex
	unread []byte
}

func newTerminal(t *testing.T) *terminal {
	keyboard, device, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(keyboard, &pty.Winsize{Rows: 10, Cols: 40}))
	tty := &terminal{t: t, keyboard: keyboard, device: device}
	go func() { _, _ = io.Copy(tty, keyboard) }()
	t.Cleanup(func() { _, _ = device.Close(), keyboard.Close() })
	return tty
}

func (tty *terminal) Write(output []byte) (int, error) {
	tty.mutex.Lock()
	defer tty.mutex.Unlock()
	tty.unread = append(tty.unread, output...)
	return len(output), nil
}

func (tty *terminal) press(keys string) {
	_, err := tty.keyboard.WriteString(keys)
	require.NoError(tty.t, err)
}

// await reads the output up to the end of a pattern, and returns the pattern's last group.
func (tty *terminal) await(pattern string) string {
	tty.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		tty.mutex.Lock()
		output := string(tty.unread)
		match := wanted.FindStringSubmatchIndex(output)
		if match != nil {
			tty.unread = tty.unread[match[1]:]
		}
		tty.mutex.Unlock()
		if match != nil {
			return output[match[len(match)-2]:match[len(match)-1]]
		}
		require.False(tty.t, time.Now().After(deadline), "no %q in %.2000q", pattern, output)
	}
}

// atPrompt presses keys at the next prompt.
func (tty *terminal) atPrompt(keys string) {
	tty.t.Helper()
	tty.await(promptStart)
	tty.press(keys)
}

// mode returns the terminal's settings, such as echo.
func (tty *terminal) mode() *term.State {
	state, err := term.GetState(int(tty.keyboard.Fd()))
	require.NoError(tty.t, err)
	return state
}

// chat returns a process of quire chat, yet to be started, that the terminal controls.
func (tty *terminal) chat(args ...string) *exec.Cmd {
	args = append([]string{"chat", tiny, "--workers=1"}, args...)
	command := exec.CommandContext(tty.t.Context(), os.Args[0], args...)
	command.Env = append(os.Environ(), "TERM=xterm")
	command.Stdin, command.Stdout, command.Stderr = tty.device, tty.device, tty.device
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	return command
}

func TestMessagesAreEditedRecalledAndPasted(t *testing.T) {
	t.Setenv("TERM", "xterm")
	tty := newTerminal(t)
	messages := editor.New(tty.device, tty.device)
	long := strings.Repeat("a line of a long paste\n", 20_000)
	const code = "if a {\n\tb()\n}"
	for _, step := range []struct{ name, keys, want string }{
		{"editing", "one too" + ctrlW + "three" + altB + "two " + home + "0 ", "0 one two three"},
		{"wide characters", "世界x" + backspace + left + "の🙂" + left + "é", "世のé🙂界"},
		{"history", up + up + "!", "0 one two three!"},
		{"an entry is not changed by its edit", up + up + up + up + up, "0 one two three"},
		{"the draft outlasts a look at the history", "draft" + up + down + down, "draft"},
		{"a blank message", " ", " "},
		{"is not in the history", up, "draft"},
		{"Ctrl-C drops the draft", "no" + ctrlC + ctrlC + "yes", "yes"},
		{"Ctrl-D deletes in a draft", "ab" + home + ctrlD, "b"},
		{"Up moves within a draft", "a" + altEnter + "b" + up + "!", "a!\nb"},
		{"a paste", "<" + pasteStart + "a\r\r/exit\r\nb\r" + pasteEnd + ">", "<a\n\n/exit\nb\n>"},
		{"a paste that is not marked", "a\r\tb\rc", "a\n\tb\nc"},
		{"a paste keeps its tabs", pasteStart + code + pasteEnd, code},
		{"but no colours", pasteStart + "\x1b[31mred\x1b[0m" + pasteEnd, "red"},
		{"a long paste", "Sum up: " + pasteStart + long + pasteEnd, "Sum up: " + long},
		{"and its recall", up + home + "Again. ", "Again. Sum up: " + long},
	} {
		got := make(chan string)
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			message, err := messages.Read(ctx)
			got <- fmt.Sprint(message, "|", err)
		}()
		tty.atPrompt(step.keys + enter)
		require.Equal(t, step.want+"|<nil>", <-got, step.name)
	}
	tty.await(`> Again. Sum up: \[paste \d: 20,000 lines, 460 kB\]\r\n`)
}

func TestCtrlCEndsTheAnswerAndNotTheChat(t *testing.T) {
	tty := newTerminal(t)
	before := tty.mode()
	chat := tty.chat("--ignore-eos", "--context-shift", "-n", "100000000")
	folder := t.TempDir()
	chat.Env = append(chat.Env, "HOME="+folder, "TMPDIR="+folder, "XDG_STATE_HOME=", "XDG_CACHE_HOME=")
	require.NoError(t, chat.Start())
	for range 2 {
		tty.atPrompt("hello" + enter)
		tty.await(`(?s)> hello\r\n.{20}`)
		tty.press(ctrlC)
		tty.await(`\[stopped; the conversation keeps the answer so far\]`)
	}
	tty.atPrompt(ctrlC)
	tty.await("Ctrl-D leaves")
	tty.press(ctrlD)
	require.NoError(t, chat.Wait())
	require.Equal(t, before, tty.mode())
	written, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, written, "the history is only in memory")
}

// interrupter presses Ctrl-C at the first text of the first answer.
type interrupter struct {
	*console
	pressed bool
}

func (i *interrupter) Write(text []byte) (int, error) {
	if len(text) > 0 && !i.pressed {
		i.pressed = true
		(*i.onInterrupt.Load())()
	}
	return len(text), nil
}

func TestTheNextTurnHasTheStoppedOne(t *testing.T) {
	tty := newTerminal(t)
	tty.press("hello\nhello\n/clear\nhello\n/exit\n")
	var notes bytes.Buffer
	c := &console{ctx: t.Context(), in: tty.device, errOut: &notes}
	c.out = &interrupter{console: c}
	require.Zero(t, run([]string{"chat", tiny, "--ignore-eos", "-n", "200"}, c), notes.String())
	require.Contains(t, notes.String(), "[stopped;")
	prompts := regexp.MustCompile(`prompt: (\d+)`).FindAllStringSubmatch(notes.String(), -1)
	afterStop, _ := strconv.Atoi(prompts[0][1])
	fresh, _ := strconv.Atoi(prompts[1][1])
	require.Greater(t, afterStop, fresh+len("hello"))
}

func TestAPasteIsOneMessageAndAnswersGoToStandardOutput(t *testing.T) {
	tty := newTerminal(t)
	chat := tty.chat("-n", "8")
	var answers bytes.Buffer
	chat.Stdout = &answers
	require.NoError(t, chat.Start())
	tty.atPrompt(pasteStart + "a\x00" + pasteEnd + enter)
	tty.await("the message is not text")
	tty.atPrompt(pasteStart + strings.Repeat("7", 600) + pasteEnd + enter)
	tty.await("more than 512 tokens")
	tty.atPrompt(pasteStart + "the page\rand the next" + pasteEnd + enter)
	tty.atPrompt("/exit" + enter)
	require.NoError(t, chat.Wait())
	require.Equal(t, quire(t, "", "generate", tiny, "-n", "8", "the page\nand the next").out, answers.String())
}

func TestSIGTERMAtThePromptRestoresTheTerminal(t *testing.T) {
	tty := newTerminal(t)
	before := tty.mode()
	chat := tty.chat()
	require.NoError(t, chat.Start())
	tty.await(promptStart)
	require.NotEqual(t, before, tty.mode())
	require.NoError(t, chat.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, chat.Wait(), "exit status 130")
	require.Equal(t, before, tty.mode())
}

func TestADumbTerminalGetsNoEscapeCodes(t *testing.T) {
	tty := newTerminal(t)
	chat := tty.chat()
	chat.Env = append(chat.Env, "TERM=dumb")
	require.NoError(t, chat.Start())
	require.NotContains(t, tty.await(`(?s).*> `), "\x1b")
	tty.press(ctrlD)
	require.NoError(t, chat.Wait())
}

func TestCtrlCEndsAChatThatReadsAPipe(t *testing.T) {
	tty := newTerminal(t)
	chat := tty.chat("--ignore-eos", "--context-shift", "-n", "100000000")
	chat.Stdin = strings.NewReader("hello\nagain\n")
	require.NoError(t, chat.Start())
	tty.await(`(?s).{20}`)
	tty.press(ctrlC)
	require.EqualError(t, chat.Wait(), "exit status 130")
}
