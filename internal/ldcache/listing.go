package ldcache

import (
	"fmt"
	"strings"
)

// Listing is the text of `ldconfig -p`, which programs parse to find libraries.
func (c *Cache) Listing() string {
	labels := map[Flags]string{0x0303: ",x86-64", 0x0403: ",64bit", 0x0503: ",64bit", 0x0903: ",hard-float", 0x0a03: ",AArch64", 0x1003: ",double-float"}
	var text strings.Builder
	fmt.Fprintf(&text, "%d libs found in cache `%s'\n", len(c.Entries), Path)
	for _, e := range c.Entries {
		label := "libc6" + labels[e.Flags]
		if e.Subfolder != "" {
			label += fmt.Sprintf(", hwcap: %q", e.Subfolder)
		}
		fmt.Fprintf(&text, "\t%s (%s) => %s\n", e.Name, label, e.Path)
	}
	return text.String()
}
