// Encodes some texts and streams them back an id at a time. Then it does so in many goroutines at
// once, as a server would, while each also makes calls that fail and checks that the errors are its
// own. It needs Go 1.22, a C compiler and pkg-config.
//
//	piecemill compile -m HuggingFaceTB/SmolLM2-135M-Instruct -o model.mill
//	go run . model.mill "Hello big world" "A second text"
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
)

const goroutines, requestsEach = 64, 200

// pieces returns the text that a client would be sent after each id, and then at the end.
func pieces(tok *Tokenizer, ids []int32) ([]string, error) {
	stream, err := tok.Stream(nil)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var sent []string
	for _, id := range ids {
		piece, err := stream.Step(id)
		if err != nil {
			return nil, err
		}
		sent = append(sent, piece)
	}
	rest, err := stream.Flush()
	return append(sent, rest), err
}

// goodRequest checks that the texts give the expected ids, and that streaming agrees with decoding.
func goodRequest(tok *Tokenizer, texts []string, expected [][]int32) error {
	rows, err := tok.Encode(texts, 0)
	if err != nil {
		return err
	}
	for row, ids := range rows {
		whole, decodeErr := tok.Decode(ids)
		sent, streamErr := pieces(tok, ids)
		if err := errors.Join(decodeErr, streamErr); err != nil {
			return err
		}
		if !slices.Equal(ids, expected[row]) || strings.Join(sent, "") != whole {
			return fmt.Errorf("%q gave %v and %q", texts[row], ids, sent)
		}
	}
	return nil
}

// badRequest makes calls fail with messages that only this goroutine should get.
func badRequest(tok *Tokenizer, number int) error {
	id, path := int32(-1-number), fmt.Sprintf("missing-%d.mill", number)
	_, openErr := Open(path)
	_, encodeErr := tok.Encode(append(make([]string, number), "\xff"), 0)
	_, decodeErr := tok.Decode([]int32{id})
	_, bytesErr := tok.TokenBytes(id)
	_, streamErr := pieces(tok, []int32{id})
	unknown := fmt.Sprintf("the id %d ", id)
	causes := []string{path, fmt.Sprintf("row %d ", number), unknown, unknown, unknown}
	for at, err := range []error{openErr, encodeErr, decodeErr, bytesErr, streamErr} {
		if err == nil || !strings.Contains(err.Error(), causes[at]) {
			return fmt.Errorf("expected an error about %q, and got: %v", causes[at], err)
		}
	}
	return nil
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: go run . MODEL.mill TEXT...")
	}
	tok, texts := must(Open(os.Args[1])), os.Args[2:]
	defer tok.Close()
	rows := must(tok.Encode(texts, 0))
	for _, ids := range rows {
		var tokens [][]byte
		for _, id := range ids {
			tokens = append(tokens, must(tok.TokenBytes(id)))
		}
		fmt.Printf("ids    %v\nbytes  %+q\nstream %q\n", ids, tokens, must(pieces(tok, ids)))
	}

	results := make(chan error)
	for number := range goroutines {
		go func() {
			var err error
			for request := 0; request < requestsEach && err == nil; request++ {
				err = errors.Join(badRequest(tok, number), goodRequest(tok, texts, rows))
			}
			results <- err
		}()
	}
	for range goroutines {
		if err := <-results; err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%d goroutines got only their own errors\n", goroutines)
}
