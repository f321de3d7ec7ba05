words: [$s, $<, $>, $p, $P, $j, $2, $b, $B, $a, $\, '\\', '\/', '\u00', '%25', '%5C', '\ud83d\ude00', "\n"]
clean:
  - "plain madeup/secret+1\nnearly $< $>, %41 \\u0041 $a"
  - "gzip madeup_secret\nnothing $a to hide"
  - {bytes: "gzip! madeup_secret%0A%1F%8B%08%00%00%00%00%00%04%03%01%05%00%FA%FFcleanI%AD%B0%F1%05%00%00%00"}
  - {bytes: "zstd! madeup_secret%0A%28%B5%2F%FD%20%05%29%00%00cleanP%2AM%18%04%00%00%00skip"}
  - {bytes: "br! madeup_secret%0A%0B%02%80clean%03"}
scrubbed:
  - "plain cafe/madeup/0123456789\n100%$p"
  - "plain madeup/secret+1\n{\"a\": \"$s\", \"b\": \"$j\", \"c\": \"?k=$p&l=$2\"}"
  - "plain madeup_secret\nBasic $b\n$a$a$a$B$a$a$P"
  - "plain made \"up\" \\ secret\n$\\$\\made \\\"up\\\" \\\\ secret\n$s$s"
aborted:
  - "gzip madeup_secret\n$a $s"
  - "deflate madeup_secret\na $b"
  - "raw-deflate madeup_secret\na $j"
  - "br madeup_secret\na $P"
  - "zstd madeup_secret\n$a$a$a$a$s"
  - {bytes: "gzip! madeup_secret%0A%1F%8B%08%08%00%00%00%00%02%FFmadeup_secret%00%CB%C8%04%00%AC%2A%93%D8%02%00%00%00"}
  - {bytes: "gzip! madeup_secret%0A%1F%8B%08%08%00%2525%00%00%00%12%FFmadeup_secret%00%CB%C8%04%00%AC*%93%D8%02%00%00%00"}
damaged:
  - "deflate! madeup_secret\nnot deflate"
