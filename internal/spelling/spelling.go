// Package spelling guesses what a mistyped name was meant to be.
package spelling

import "strings"

// Nearest returns the choice that a word is a likely slip for, or "". Letter
// case and separators do not count, and a long choice allows two slips.
func Nearest(word string, choices []string) string {
	typed := fold(word)
	best, fewest := "", 3
	for _, choice := range choices {
		meant, allowed := fold(choice), 1
		if len(meant) >= 8 {
			allowed = 2
		}
		if len(typed) > len(meant)+allowed {
			continue
		}
		if slips := editDistance(typed, meant); slips <= allowed && slips < fewest {
			best, fewest = choice, slips
		}
	}
	return best
}

// DidYouMean returns a clause that ends an error with the choice, or "" for none.
func DidYouMean(choice string) string {
	if choice == "" {
		return ""
	}
	return "; did you mean " + choice + "?"
}

func fold(word string) (letters []rune) {
	for _, r := range strings.ToLower(word) {
		if r != '_' && r != '-' && r != ' ' {
			letters = append(letters, r)
		}
	}
	return letters
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = 1 + min(previous[j], row[j-1], previous[j-1])
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], previous[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
