// Package version reads NVIDIA's dotted version numbers, from any source.
package version

import (
	"cmp"
	"strconv"
	"strings"
)

// IsDriver reports whether s is a driver's version, such as 580.95.05 or
// 460.80. Its three-digit branch tells it from a library's own 1.1.13.
func IsDriver(s string) bool {
	branch, rest, _ := strings.Cut(s, ".")
	return len(branch) == 3 && rest != "" && Valid(s)
}

// Valid reports whether s is numbers with dots between them.
func Valid(s string) bool {
	for part := range strings.SplitSeq(s, ".") {
		if part == "" || len(part) > 9 || strings.Trim(part, "0123456789") != "" {
			return false
		}
	}
	return true
}

// OfLibrary returns the driver version at the end of a file name, or "".
func OfLibrary(name string) string {
	if _, suffix, _ := strings.Cut(name, ".so."); IsDriver(suffix) {
		return suffix
	}
	return ""
}

// Compare orders valid versions number by number. A missing one counts as zero.
func Compare(a, b string) int {
	for a != "" || b != "" {
		var x, y int
		x, a = next(a)
		y, b = next(b)
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

func next(s string) (number int, rest string) {
	first, rest, _ := strings.Cut(s, ".")
	number, _ = strconv.Atoi(first)
	return number, rest
}
