package elfinfo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// source reads a file through a small window, because what a loader needs lies
// in a few clusters. It keeps its first error, and reads nothing after it.
type source struct {
	r            io.ReaderAt
	order        binary.ByteOrder
	wordSize     int
	window       []byte
	windowAt     uint64
	stringBudget int
	err          error
}

const windowSize = 1024

func (s *source) fail(err error) {
	if s.err == nil {
		s.err = fmt.Errorf("damaged ELF file: %w", err)
	}
}

func (s *source) word(b []byte) uint64 {
	if s.wordSize == 4 {
		return uint64(s.order.Uint32(b))
	}
	return s.order.Uint64(b)
}

// from returns the bytes at offset: at least size, unless the file ends first.
// They are good until the next read.
func (s *source) from(offset, size uint64) []byte {
	if offset > math.MaxInt64-maxString {
		s.fail(io.ErrUnexpectedEOF)
	}
	if s.err != nil {
		return nil
	}
	if offset < s.windowAt || offset+size > s.windowAt+uint64(len(s.window)) {
		if size = max(size, windowSize); uint64(cap(s.window)) < size {
			s.window = make([]byte, size)
		}
		n, err := s.r.ReadAt(s.window[:size], int64(offset))
		if err != nil && !errors.Is(err, io.EOF) {
			s.fail(err)
		}
		s.window, s.windowAt = s.window[:n], offset
	}
	return s.window[offset-s.windowAt:]
}

// bytesAt returns exactly size bytes, or nil after an error.
func (s *source) bytesAt(offset, size uint64) []byte {
	if size > maxTable {
		s.fail(fmt.Errorf("a table is larger than %d KiB", maxTable>>10))
	}
	b := s.from(offset, size)
	if uint64(len(b)) < size {
		s.fail(io.ErrUnexpectedEOF)
		return nil
	}
	return b[:size]
}

func (s *source) stringAt(offset uint64) string {
	for _, size := range []uint64{1, windowSize, maxString} {
		text, _, found := bytes.Cut(s.from(offset, size), []byte{0})
		if !found {
			continue
		}
		if s.stringBudget -= len(text); s.stringBudget < 0 {
			s.fail(fmt.Errorf("its names take over %d KiB", maxNames>>10))
		}
		return string(text)
	}
	s.fail(errors.New("a name has no end"))
	return ""
}
