package jsonscan

import "iter"

// Members yields the names and values of an Object.
func (t Token) Members() iter.Seq2[Token, Token] {
	return func(yield func(name, value Token) bool) {
		s := Over(t.Text)
		for i := 0; t.Kind == Object; i++ {
			if name := s.Member(i); name.Kind == None || !yield(name, s.Value()) {
				return
			}
		}
	}
}

// Elements yields the positions and values of an Array.
func (t Token) Elements() iter.Seq2[int, Token] {
	return func(yield func(int, Token) bool) {
		s := Over(t.Text)
		for i := 0; t.Kind == Array && s.Element(i); i++ {
			if !yield(i, s.Value()) {
				return
			}
		}
	}
}
