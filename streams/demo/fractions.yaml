# The demo's course. Items are ids only: their text belongs to the platform that shows them.
id: fractions
name: Fractions

skills:
  - id: equal-parts
    name: Split a whole into equal parts
  - id: times-tables
    name: Multiply and divide whole numbers
  - id: name
    name: Name the fraction that is shaded
    requires: [equal-parts]
  - id: number-line
    name: Place a fraction on a number line
    requires: [name]
  - id: of-a-set
    name: Find a fraction of a set
    requires: [name, times-tables]
  - id: compare-like
    name: Compare fractions with the same denominator
    requires: [number-line]
  - id: add-like
    name: Add fractions with the same denominator
    requires: [compare-like]
  - id: subtract-like
    name: Subtract fractions with the same denominator
    requires: [add-like]
  - id: factors
    name: List factors and multiples
    requires: [times-tables]
  - id: equivalent
    name: Write equivalent fractions
    requires: [number-line, of-a-set]
  - id: gcf
    name: Find the greatest common factor
    requires: [factors]
  - id: lcm
    name: Find the least common multiple
    requires: [factors]
  - id: simplify
    name: Reduce a fraction to lowest terms
    requires: [equivalent, gcf]
  - id: common-denominator
    name: Bring fractions to a common denominator
    requires: [equivalent, lcm]
  - id: decimals
    name: Write a fraction as a decimal
    requires: [simplify]
  - id: compare-unlike
    name: Compare fractions with different denominators
    requires: [compare-like]
    requires_any: [[common-denominator], [decimals]]
  - id: mixed-numbers
    name: Convert between mixed numbers and improper fractions
    requires: [add-like, equivalent]
  - id: add-unlike
    name: Add fractions with different denominators
    requires: [common-denominator, add-like, simplify]
  - id: subtract-unlike
    name: Subtract fractions with different denominators
    requires: [add-unlike, subtract-like]
  - id: add-mixed
    name: Add and subtract mixed numbers
    requires: [subtract-unlike, mixed-numbers]
  - id: multiply-whole
    name: Multiply a fraction by a whole number
    requires: [mixed-numbers, simplify]
  - id: multiply
    name: Multiply two fractions
    requires: [multiply-whole]
  - id: reciprocal
    name: Find a reciprocal
    requires: [multiply]
  - id: divide
    name: Divide by a fraction
    requires: [reciprocal]
  - id: expressions
    name: Evaluate expressions with fractions
    requires: [divide, add-mixed, compare-unlike]

items:
  - {id: equal-parts-1, skills: [equal-parts]}
  - {id: equal-parts-2, skills: [equal-parts]}
  - {id: equal-parts-3, skills: [equal-parts]}
  - {id: equal-parts-4, skills: [equal-parts]}
  - {id: equal-parts-5, skills: [equal-parts], choices: 4}
  - {id: times-tables-1, skills: [times-tables]}
  - {id: times-tables-2, skills: [times-tables]}
  - {id: times-tables-3, skills: [times-tables]}
  - {id: times-tables-4, skills: [times-tables]}
  - {id: times-tables-5, skills: [times-tables], choices: 4}
  - {id: name-1, skills: [name]}
  - {id: name-2, skills: [name]}
  - {id: name-3, skills: [name]}
  - {id: name-4, skills: [name]}
  - {id: name-5, skills: [name], choices: 4}
  - {id: number-line-1, skills: [number-line]}
  - {id: number-line-2, skills: [number-line]}
  - {id: number-line-3, skills: [number-line]}
  - {id: number-line-4, skills: [number-line]}
  - {id: number-line-5, skills: [number-line], choices: 4}
  - {id: of-a-set-1, skills: [of-a-set]}
  - {id: of-a-set-2, skills: [of-a-set]}
  - {id: of-a-set-3, skills: [of-a-set]}
  - {id: of-a-set-4, skills: [of-a-set]}
  - {id: of-a-set-5, skills: [of-a-set], choices: 4}
  - {id: compare-like-1, skills: [compare-like]}
  - {id: compare-like-2, skills: [compare-like]}
  - {id: compare-like-3, skills: [compare-like]}
  - {id: compare-like-4, skills: [compare-like]}
  - {id: compare-like-5, skills: [compare-like], choices: 4}
  - {id: add-like-1, skills: [add-like]}
  - {id: add-like-2, skills: [add-like]}
  - {id: add-like-3, skills: [add-like]}
  - {id: add-like-4, skills: [add-like]}
  - {id: add-like-5, skills: [add-like], choices: 4}
  - {id: subtract-like-1, skills: [subtract-like]}
  - {id: subtract-like-2, skills: [subtract-like]}
  - {id: subtract-like-3, skills: [subtract-like]}
  - {id: subtract-like-4, skills: [subtract-like]}
  - {id: subtract-like-5, skills: [subtract-like], choices: 4}
  - {id: factors-1, skills: [factors]}
  - {id: factors-2, skills: [factors]}
  - {id: factors-3, skills: [factors]}
  - {id: factors-4, skills: [factors]}
  - {id: factors-5, skills: [factors], choices: 4}
  - {id: equivalent-1, skills: [equivalent]}
  - {id: equivalent-2, skills: [equivalent]}
  - {id: equivalent-3, skills: [equivalent]}
  - {id: equivalent-4, skills: [equivalent]}
  - {id: equivalent-5, skills: [equivalent], choices: 4}
  - {id: gcf-1, skills: [gcf]}
  - {id: gcf-2, skills: [gcf]}
  - {id: gcf-3, skills: [gcf]}
  - {id: gcf-4, skills: [gcf]}
  - {id: gcf-5, skills: [gcf], choices: 4}
  - {id: lcm-1, skills: [lcm]}
  - {id: lcm-2, skills: [lcm]}
  - {id: lcm-3, skills: [lcm]}
  - {id: lcm-4, skills: [lcm]}
  - {id: lcm-5, skills: [lcm], choices: 4}
  - {id: simplify-1, skills: [simplify]}
  - {id: simplify-2, skills: [simplify]}
  - {id: simplify-3, skills: [simplify]}
  - {id: simplify-4, skills: [simplify]}
  - {id: simplify-5, skills: [simplify], choices: 4}
  - {id: common-denominator-1, skills: [common-denominator]}
  - {id: common-denominator-2, skills: [common-denominator]}
  - {id: common-denominator-3, skills: [common-denominator]}
  - {id: common-denominator-4, skills: [common-denominator]}
  - {id: common-denominator-5, skills: [common-denominator], choices: 4}
  - {id: decimals-1, skills: [decimals]}
  - {id: decimals-2, skills: [decimals]}
  - {id: decimals-3, skills: [decimals]}
  - {id: decimals-4, skills: [decimals]}
  - {id: decimals-5, skills: [decimals], choices: 4}
  - {id: compare-unlike-1, skills: [compare-unlike]}
  - {id: compare-unlike-2, skills: [compare-unlike]}
  - {id: compare-unlike-3, skills: [compare-unlike]}
  - {id: compare-unlike-4, skills: [compare-unlike]}
  - {id: compare-unlike-5, skills: [compare-unlike], choices: 4}
  - {id: mixed-numbers-1, skills: [mixed-numbers]}
  - {id: mixed-numbers-2, skills: [mixed-numbers]}
  - {id: mixed-numbers-3, skills: [mixed-numbers]}
  - {id: mixed-numbers-4, skills: [mixed-numbers]}
  - {id: mixed-numbers-5, skills: [mixed-numbers], choices: 4}
  - {id: add-unlike-1, skills: [add-unlike]}
  - {id: add-unlike-2, skills: [add-unlike]}
  - {id: add-unlike-3, skills: [add-unlike]}
  - {id: add-unlike-4, skills: [add-unlike]}
  - {id: add-unlike-5, skills: [add-unlike], choices: 4}
  - {id: subtract-unlike-1, skills: [subtract-unlike]}
  - {id: subtract-unlike-2, skills: [subtract-unlike]}
  - {id: subtract-unlike-3, skills: [subtract-unlike]}
  - {id: subtract-unlike-4, skills: [subtract-unlike]}
  - {id: subtract-unlike-5, skills: [subtract-unlike], choices: 4}
  - {id: add-mixed-1, skills: [add-mixed]}
  - {id: add-mixed-2, skills: [add-mixed]}
  - {id: add-mixed-3, skills: [add-mixed]}
  - {id: add-mixed-4, skills: [add-mixed]}
  - {id: add-mixed-5, skills: [add-mixed], choices: 4}
  - {id: multiply-whole-1, skills: [multiply-whole]}
  - {id: multiply-whole-2, skills: [multiply-whole]}
  - {id: multiply-whole-3, skills: [multiply-whole]}
  - {id: multiply-whole-4, skills: [multiply-whole]}
  - {id: multiply-whole-5, skills: [multiply-whole], choices: 4}
  - {id: multiply-1, skills: [multiply]}
  - {id: multiply-2, skills: [multiply]}
  - {id: multiply-3, skills: [multiply]}
  - {id: multiply-4, skills: [multiply]}
  - {id: multiply-5, skills: [multiply], choices: 4}
  - {id: reciprocal-1, skills: [reciprocal]}
  - {id: reciprocal-2, skills: [reciprocal]}
  - {id: reciprocal-3, skills: [reciprocal]}
  - {id: reciprocal-4, skills: [reciprocal]}
  - {id: reciprocal-5, skills: [reciprocal], choices: 4}
  - {id: divide-1, skills: [divide]}
  - {id: divide-2, skills: [divide]}
  - {id: divide-3, skills: [divide]}
  - {id: divide-4, skills: [divide]}
  - {id: divide-5, skills: [divide], choices: 4}
  - {id: expressions-1, skills: [expressions]}
  - {id: expressions-2, skills: [expressions]}
  - {id: expressions-3, skills: [expressions]}
  - {id: expressions-4, skills: [expressions]}
  - {id: expressions-5, skills: [expressions], choices: 4}
  # Word problems need two skills.
  - {id: share-a-pizza, skills: [add-like, subtract-like]}
  - {id: class-survey, skills: [of-a-set, simplify]}
  - {id: best-buy, skills: [compare-unlike, decimals]}
  - {id: scale-a-recipe, skills: [multiply, add-mixed]}
  - {id: cut-a-ribbon, skills: [divide, subtract-unlike]}
