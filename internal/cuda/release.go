// Package cuda holds what is known of CUDA's releases and NVIDIA's GPUs without
// asking the driver. It does no I/O, and trusts no text that it parses.
package cuda

import (
	"strconv"
	"strings"
)

// releases pairs each driver branch with the newest CUDA that it supports.
var releases = []struct {
	branch int
	cuda   string
}{
	{384, "9.0"}, {390, "9.1"}, {396, "9.2"}, {410, "10.0"}, {418, "10.1"}, {440, "10.2"},
	{450, "11.0"}, {455, "11.1"}, {460, "11.2"}, {465, "11.3"}, {470, "11.4"}, {495, "11.5"},
	{510, "11.6"}, {515, "11.7"}, {520, "11.8"}, {525, "12.0"}, {530, "12.1"}, {535, "12.2"},
	{545, "12.3"}, {550, "12.4"}, {555, "12.5"}, {560, "12.6"}, {565, "12.7"}, {570, "12.8"},
	{575, "12.9"}, {580, "13.0"}, {590, "13.1"}, {595, "13.2"}, {610, "13.3"}, {615, "13.4"},
}

// Range is a version that may be known only roughly. An empty end is open, so
// the zero value is any version.
type Range struct{ Least, Most string }

// Exactly is the range of one version, or of any if it is empty.
func Exactly(version string) Range { return Range{version, version} }

func (r Range) String() string {
	switch {
	case r == Range{}:
		return "unknown"
	case r.Least == r.Most:
		return r.Least
	case r.Most == "":
		return r.Least + " or later"
	case r.Least == "":
		return r.Most + " or earlier"
	}
	return r.Least + " to " + r.Most
}

// MarshalText gives the form that people read.
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Branch is the first number of a version.
func Branch(version string) int {
	first, _, _ := strings.Cut(version, ".")
	branch, _ := strconv.Atoi(first)
	return branch
}

// SupportedBy returns the newest CUDA that a driver supports. For a branch that
// is not in the table, it lies between those of its neighbours.
func SupportedBy(driver string) (r Range) {
	branch := Branch(driver)
	if branch == 0 {
		return r
	}
	for _, release := range releases {
		if release.branch <= branch {
			r.Least = release.cuda
		}
		if release.branch >= branch {
			r.Most = release.cuda
			break
		}
	}
	return r
}
