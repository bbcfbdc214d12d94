package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"time"

	"github.com/busd/busd/store"
)

// Format is the version of the file's layout.
const Format = 1

const (
	magic       = "busd-backup\n"
	headerBytes = 16
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	bigEndian  = binary.BigEndian
)

// The reasons for which a file is refused.
var (
	ErrNotBackup = errors.New("it is not a busd backup; if it is compressed or encrypted, undo that first")
	ErrNewer     = errors.New("it was made by a newer busd")
	ErrCut       = errors.New("it is cut short")
	ErrDamaged   = errors.New("it is damaged")
)

// A Header says what a backup is of.
type Header struct {
	// Stores leaves out the catalog.
	Stores int
	Taken  time.Time
}

// A Writer writes a backup.
type Writer struct {
	to  io.Writer
	sum hash.Hash32
}

// NewWriter writes the start of a backup.
func NewWriter(to io.Writer, h Header) (*Writer, error) {
	w := &Writer{to: to, sum: crc32.New(castagnoli)}
	if err := w.summed(bigEndian.AppendUint32([]byte(magic), Format)); err != nil {
		return nil, err
	}
	header := bigEndian.AppendUint32(bigEndian.AppendUint32(nil, store.Format), uint32(h.Stores))
	return w, w.Part(bigEndian.AppendUint64(header, uint64(h.Taken.UnixMicro())))
}

// Part writes a part, which must not be empty.
func (w *Writer) Part(part []byte) error {
	if len(part) > store.MaxPartBytes {
		return fmt.Errorf("a part of %d bytes could not be read back", len(part))
	}
	if err := w.summed(bigEndian.AppendUint32(nil, uint32(len(part)))); err != nil {
		return err
	}
	return w.summed(part)
}

// Finish makes the backup whole.
func (w *Writer) Finish() error { return w.Part(nil) }

func (w *Writer) summed(data []byte) error {
	if _, err := io.MultiWriter(w.sum, w.to).Write(data); err != nil {
		return err
	}
	_, err := w.to.Write(w.sum.Sum(nil))
	return err
}

// A Reader gives only bytes that it has checked.
type Reader struct {
	Header
	from   io.Reader
	sum    hash.Hash32
	offset int64
}

// NewReader reads the start of a backup.
func NewReader(from io.Reader) (*Reader, error) {
	start := make([]byte, len(magic))
	n, err := io.ReadFull(from, start)
	if err != nil && !isEnd(err) {
		return nil, err
	}
	if string(start[:n]) != magic[:n] {
		return nil, ErrNotBackup
	}
	r := &Reader{from: io.MultiReader(bytes.NewReader(start[:n]), from), sum: crc32.New(castagnoli)}
	if start, err = r.summed(len(magic) + 4); err != nil {
		return nil, err
	}
	if err := checkFormat("format", start[len(magic):], Format); err != nil {
		return nil, err
	}
	header, err := r.frame()
	if err != nil {
		return nil, err
	}
	if len(header) != headerBytes {
		return nil, fmt.Errorf("%w: its header has %d bytes", ErrDamaged, len(header))
	}
	r.Header = Header{Stores: int(bigEndian.Uint32(header[4:])), Taken: time.UnixMicro(int64(bigEndian.Uint64(header[8:])))}
	return r, checkFormat("store format", header, store.Format)
}

func checkFormat(what string, field []byte, known uint32) error {
	switch format := bigEndian.Uint32(field); {
	case format > known:
		return fmt.Errorf("%w: it has %s %d, and this one reads %d", ErrNewer, what, format, known)
	case format < known:
		return fmt.Errorf("%w: there is no %s %d", ErrDamaged, what, format)
	}
	return nil
}

// Part returns the next part, and fails if there is none.
func (r *Reader) Part() ([]byte, error) {
	part, err := r.frame()
	if err == nil && len(part) == 0 {
		return nil, fmt.Errorf("%w: it ends within its stores", ErrDamaged)
	}
	return part, err
}

// Finish fails unless the backup ends here, and the file with it.
func (r *Reader) Finish() error {
	part, err := r.frame()
	if err == nil && len(part) > 0 {
		return fmt.Errorf("%w: it has more than its %d stores", ErrDamaged, r.Stores)
	}
	if err != nil {
		return err
	}
	return r.checkEnd()
}

// Verify reads the rest, only to check it.
func (r *Reader) Verify() error {
	for {
		part, err := r.frame()
		if err != nil {
			return err
		}
		if len(part) == 0 {
			return r.checkEnd()
		}
	}
}

func (r *Reader) checkEnd() error {
	switch _, err := io.ReadFull(r.from, make([]byte, 1)); {
	case err == nil:
		return fmt.Errorf("%w: something follows its end, at byte %d", ErrDamaged, r.offset)
	case isEnd(err):
		return nil
	default:
		return err
	}
}

func (r *Reader) frame() ([]byte, error) {
	field, err := r.summed(4)
	if err != nil {
		return nil, err
	}
	length := bigEndian.Uint32(field)
	if length > store.MaxPartBytes {
		return nil, fmt.Errorf("%w: a part at byte %d is too large", ErrDamaged, r.offset)
	}
	return r.summed(int(length))
}

func (r *Reader) summed(length int) ([]byte, error) {
	data := make([]byte, length+crc32.Size)
	n, err := io.ReadFull(r.from, data)
	if r.offset += int64(n); isEnd(err) {
		return nil, fmt.Errorf("%w, after %d bytes", ErrCut, r.offset)
	}
	if err != nil {
		return nil, err
	}
	if r.sum.Write(data[:length]); r.sum.Sum32() != bigEndian.Uint32(data[length:]) {
		return nil, fmt.Errorf("%w: bytes %d to %d do not match their checksum", ErrDamaged, r.offset-int64(n), r.offset)
	}
	return data[:length], nil
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
