"""Plain prose, for the real models to score and the tiny tokenizers to learn from."""

TEXT = """\
Before there were printed books, a scribe began with a stack of blank sheets. Four of them, \
folded once and tucked inside one another, made a small booklet of sixteen pages called a quire. \
A long work needed dozens of these, and they were often handed to different people, so that \
several parts of the same book could be copied at the same time.

This saved months, but it brought a new problem. How would the binder know which booklet came \
next? The answer was simple. At the foot of the last page, the scribe wrote the first word of \
the following one. If the two words matched, the order was right; if they did not, somebody had \
made a mistake, and the whole pile had to be checked again.

Parchment was expensive, and nothing was thrown away. When a text was no longer read, its pages \
were scraped clean and used for another. The oldest and least wanted books went first, while \
those that readers asked for every week stayed on the shelf. In some libraries the earlier \
writing can still be seen today, faint and brown, running sideways under the new lines.

One winter morning in 1348, a young monk named Thomas found that his ink had frozen. "I cannot \
write today," he told the librarian, who was not impressed. "Then you can count," she said, and \
gave him the key to the store room. He counted 217 quires, of which 12 were damp and 3 had been \
eaten by mice. It took him until evening, and he never complained about the cold again.
"""
