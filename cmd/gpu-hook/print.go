package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// printable escapes what a terminal would act on, and keeps text on one line.
func printable(text string) string {
	var out strings.Builder
	for _, c := range strings.ToValidUTF8(text, "\ufffd") {
		if strconv.IsPrint(c) {
			out.WriteRune(c)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return out.String()
}

func printJSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder lets through the control characters above ASCII, which terminals act on too.
	var out []byte
	for _, c := range text.String() {
		if c == '\n' || strconv.IsPrint(c) {
			out = utf8.AppendRune(out, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err := w.Write(out)
	return err
}

// report prints lines and tables whose text may come from an image.
type report struct {
	*tabwriter.Writer
	// heading waits for its table's first row.
	heading []string
}

func newReport(w io.Writer) *report { return &report{Writer: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// table starts a table, which is left out if it gets no rows.
func (r *report) table(heading ...string) { r.heading = heading }

func (r *report) row(cells ...string) {
	if heading := r.heading; heading != nil {
		r.heading = nil
		r.row()
		r.row(heading...)
	}
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	fmt.Fprintln(r, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}
