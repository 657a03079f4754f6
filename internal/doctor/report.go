// Package doctor explains why a GPU program would or would not work. It runs
// nothing, and judges by the same plan that the hook applies.
package doctor

import (
	"fmt"
	"strings"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK    Level = "ok"
	Note  Level = "note"
	Fault Level = "fault"
)

// Finding is the outcome of one check.
type Finding struct {
	Level   Level    `json:"level"`
	Text    string   `json:"text"`
	Details []string `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`
}

// Section holds the findings on one subject.
type Section struct {
	Title    string     `json:"title"`
	Findings []*Finding `json:"findings"`
}

// Report is a whole diagnosis.
type Report struct {
	Sections []*Section `json:"sections"`
	// Libraries says where each library that the program loads comes from.
	Libraries []Resolution `json:"libraries,omitempty"`
	Faults    int          `json:"faults"`
}

// Resolution is where a search for a library ends.
type Resolution struct {
	Name string `json:"name"`
	// Path is the one that the loader opens, and Via the setting that leads there.
	Path string `json:"path,omitempty"`
	Via  string `json:"via,omitempty"`
	// File is what lies behind it: a path of the host if OnHost, else of the image.
	File   string `json:"file,omitempty"`
	OnHost bool   `json:"onHost,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (r *Report) section(title string) { r.Sections = append(r.Sections, &Section{Title: title}) }

func (r *Report) add(level Level, format string, args ...any) *Finding {
	finding, section := &Finding{Level: level, Text: fmt.Sprintf(format, args...)}, r.Sections[len(r.Sections)-1]
	section.Findings = append(section.Findings, finding)
	if level == Fault {
		r.Faults++
	}
	return finding
}

// addMessage takes one of the hook's own, which ends in "; " and its fix.
func (r *Report) addMessage(level Level, message string) {
	fix := ""
	if at := strings.LastIndex(message, "; "); at >= 0 {
		message, fix = message[:at], message[at+2:]
	}
	for _, section := range r.Sections {
		for _, earlier := range section.Findings {
			if earlier.Level == level && earlier.Fix == fix && strings.HasSuffix(message, earlier.Text) {
				return
			}
		}
	}
	r.add(level, "%s", message).Fix = fix
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
