// This file wraps piecemill's C library for a Go server. Copy it into yours.
//
// A goroutine can move to another thread between two C calls, so piecemill_error, which belongs to
// a thread, could give it another request's message. Each call here has an error buffer of its own.

package main

/*
// To link the library statically, use piecemill-static instead.
#cgo pkg-config: piecemill
#include <piecemill.h>
#include <stdlib.h>
*/
import "C"

import (
	"runtime"
	"unsafe"
)

// Error is a failed call. A server answers BadInput with status 400, and other codes with 500.
type Error struct {
	Code    int
	Message string
}

// BadInput is the code for a text that is not UTF-8, an unknown id or a refused option.
const BadInput = C.PIECEMILL_BAD_INPUT

func (e *Error) Error() string { return e.Message }

// call runs one C function with default options, which it may change, and returns its result.
func call[Result C.int | C.int64_t](function func(*C.piecemill_options) Result) (int, error) {
	message := new([C.PIECEMILL_ERROR_SIZE]C.char)
	// cgo lets C see a Go pointer inside a struct only while that pointer is pinned.
	var pinner runtime.Pinner
	pinner.Pin(message)
	defer pinner.Unpin()
	result := function(&C.piecemill_options{
		size:       C.sizeof_piecemill_options,
		error:      &message[0],
		error_size: C.PIECEMILL_ERROR_SIZE,
	})
	if result < 0 {
		return 0, &Error{int(result), C.GoString(&message[0])}
	}
	return int(result), nil
}

// fill calls a C function that writes to a buffer, and once more if it needed a larger one.
func fill[Item any](guess int, function func(*C.piecemill_options, []Item) C.int64_t) ([]Item, error) {
	for {
		items := make([]Item, guess)
		size, err := call(func(options *C.piecemill_options) C.int64_t { return function(options, items) })
		if err != nil {
			return nil, err
		}
		if size <= guess {
			return items[:size], nil
		}
		guess = size
	}
}

func idsOf(ids []int32) *C.int32_t { return (*C.int32_t)(unsafe.SliceData(ids)) }
func charsOf(data []byte) *C.char  { return (*C.char)(unsafe.Pointer(unsafe.SliceData(data))) }

// Tokenizer is a file that `piecemill compile` wrote. Any number of goroutines may share one.
type Tokenizer struct{ handle *C.piecemill_tokenizer }

// Open maps a compiled file.
func Open(path string) (*Tokenizer, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var handle *C.piecemill_tokenizer
	_, err := call(func(options *C.piecemill_options) C.int {
		return C.piecemill_open_with(name, options, &handle)
	})
	if err != nil {
		return nil, err
	}
	return &Tokenizer{handle}, nil
}

// Close must wait until no call is using the tokenizer. Its streams stay usable.
func (t *Tokenizer) Close() {
	C.piecemill_close(t.handle)
	t.handle = nil
}

// Encode returns each text's ids, truncated to maxLength unless that is 0. The rows share one array.
func (t *Tokenizer) Encode(texts []string, maxLength uint) ([][]int32, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	sources, guess := make([]C.piecemill_text, len(texts)), 0
	for row, text := range texts {
		if text != "" {
			data := unsafe.StringData(text)
			pinner.Pin(data)
			sources[row] = C.piecemill_text{utf8: (*C.char)(unsafe.Pointer(data)), size: C.size_t(len(text))}
		}
		guess += len(text)/2 + 8
	}
	bounds := make([]C.int64_t, len(texts)+1)
	ids, err := fill(guess, func(options *C.piecemill_options, ids []int32) C.int64_t {
		options.max_length = C.size_t(maxLength)
		pinner.Pin(idsOf(ids))
		out := C.piecemill_arrays{item_size: 4, capacity: C.size_t(len(ids)), input_ids: unsafe.Pointer(idsOf(ids))}
		return C.piecemill_encode_ragged(t.handle, unsafe.SliceData(sources), nil, C.size_t(len(texts)),
			options, &out, &bounds[0])
	})
	if err != nil {
		return nil, err
	}
	rows := make([][]int32, len(texts))
	for row := range rows {
		rows[row] = ids[bounds[row]:bounds[row+1]:bounds[row+1]]
	}
	return rows, nil
}

// Decode returns the text of the ids, without special tokens.
func (t *Tokenizer) Decode(ids []int32) (string, error) {
	text, err := fill(8*len(ids), func(options *C.piecemill_options, text []byte) C.int64_t {
		return C.piecemill_decode(t.handle, idsOf(ids), C.size_t(len(ids)), options, charsOf(text), C.size_t(len(text)))
	})
	return string(text), err
}

// TokenBytes returns what a token adds in the middle of a text, which may be part of a character.
func (t *Tokenizer) TokenBytes(id int32) ([]byte, error) {
	return fill(32, func(options *C.piecemill_options, data []byte) C.int64_t {
		return C.piecemill_token_bytes(t.handle, C.int32_t(id), options, charsOf(data), C.size_t(len(data)))
	})
}

// Stream decodes ids as a model generates them. One goroutine at a time may use it.
type Stream struct{ handle *C.piecemill_stream }

// Stream starts to decode what follows a prompt, which may be empty.
func (t *Tokenizer) Stream(prompt []int32) (*Stream, error) {
	var handle *C.piecemill_stream
	_, err := call(func(options *C.piecemill_options) C.int {
		return C.piecemill_stream_open(t.handle, idsOf(prompt), C.size_t(len(prompt)), options, &handle)
	})
	if err != nil {
		return nil, err
	}
	return &Stream{handle}, nil
}

// Step takes the next ids and returns the new text, in whole characters that cannot change later.
func (s *Stream) Step(ids ...int32) (string, error) {
	var text *C.char
	size, err := call(func(options *C.piecemill_options) C.int64_t {
		return C.piecemill_stream_step(s.handle, idsOf(ids), C.size_t(len(ids)), options, &text)
	})
	return C.GoStringN(text, C.int(size)), err
}

// Flush returns the text that was held back. Call it after the last id.
func (s *Stream) Flush() (string, error) {
	var text *C.char
	size, err := call(func(options *C.piecemill_options) C.int64_t {
		return C.piecemill_stream_flush(s.handle, options, &text)
	})
	return C.GoStringN(text, C.int(size)), err
}

// Close frees the stream.
func (s *Stream) Close() {
	C.piecemill_stream_close(s.handle)
	s.handle = nil
}
