import Std.Data.HashSet

/-! A JSON parser. It is not proved. Unlike Lean's own, it refuses a key that appears twice. -/

namespace Stationarity

/-- A `decimal` keeps its spelling, so that it is read exactly. -/
inductive Json
  | null
  | bool (value : Bool)
  | integer (value : Int)
  | decimal (text : String)
  | string (text : String)
  | array (items : Array Json)
  | object (members : Array (String × Json))
  deriving Inhabited

/-- An item that occurs twice, if there is one. -/
def repeated {α : Type} [BEq α] [Hashable α] (items : Array α) : Option α := Id.run do
  let mut seen : Std.HashSet α := {}
  for item in items do
    if seen.contains item then return item
    seen := seen.insert item
  return none

/-- Reads bytes. The state is the position. -/
abbrev Parser := ReaderT ByteArray (EStateM String Nat)

namespace Parser

def maxDigits := 100000
def maxExponent := 1000
def maxDepth := 200

/-- The next byte as a character, which is NUL at the end. -/
@[inline] def peek : Parser Char := do
  return .ofUInt8 ((← read)[← getThe Nat]?.getD 0)

@[inline] def advance : Parser Unit := modify (· + 1)

@[inline] def atEnd : Parser Bool := return (← read).size ≤ (← get)

/-- Skips the character if it comes next. -/
@[inline] def skip (c : Char) : Parser Bool := do
  if (← peek) == c then advance; return true else return false

@[inline] def expect (c : Char) : Parser Unit := do
  unless ← skip c do throw s!"expected '{c}'"

partial def spaces : Parser Unit := do
  if (← peek).isWhitespace then advance; spaces

/-- Appends the digits that come next to a number. -/
partial def digits (number : Nat) (room := maxDigits) : Parser Nat := do
  let c ← peek
  if !c.isDigit then return number
  if room == 0 then throw s!"a number has over {maxDigits} digits"
  advance
  digits (10 * number + (c.toNat - '0'.toNat)) (room - 1)

@[inline] def natural : Parser Nat := do
  if (← peek).isDigit then digits 0 else throw "expected a digit"

/-- Reads a sign, if there is one, and says whether it is a minus. -/
@[inline] def minus : Parser Bool := skip '-' <||> (skip '+' *> pure false)

def integer : Parser Int := do
  if ← minus then return -(← natural) else return (← natural)

/-- The power of ten that may end a decimal. -/
def exponent : Parser Int := do if ← skip 'e' <||> skip 'E' then integer else return 0

/-- An integer, p/q, or a decimal, which means what it spells. -/
def rational : Parser Rat := do
  spaces
  let sign : Int := if ← minus then -1 else 1
  let hasWhole := (← peek).isDigit
  let whole ← digits 0
  let hasPoint ← skip '.'
  let start ← get
  let mantissa ← if hasWhole then digits whole else natural
  let places := (← get) - start
  let power ← exponent
  let isInteger := !hasPoint && (← get) == start
  if power.natAbs > maxExponent then throw s!"an exponent is over {maxExponent}"
  spaces
  if !isInteger then return (sign * mantissa : Int) * (10 : Rat) ^ (power - places)
  unless ← skip '/' do return (sign * whole : Int)
  let denominator ← spaces *> natural <* spaces
  if denominator == 0 then throw "division by zero"
  return mkRat (sign * whole) denominator

/-- Integers of 32 bits, between spaces and up to the end. -/
partial def integers (found : Array Int := #[]) : Parser (Array Int) := do
  spaces
  if ← atEnd then return found
  let next ← integer
  unless next.natAbs < 2 ^ 31 && ((← peek).isWhitespace || (← atEnd)) do
    throw "expected 32-bit integers"
  integers (found.push next)

/-- The text from `start` to the position. -/
def since (start : Nat) : Parser String := do
  let some text := String.fromUTF8? ((← read).extract start (← get)) | throw "expected UTF-8"
  return text

/-- The four hexadecimal digits of an escape. -/
def codeUnit : Parser Nat := Nat.foldM 4 (init := 0) fun _ _ code => do
  let some digit := "0123456789abcdef".toList.idxOf? (← peek).toLower | throw "a bad escape"
  advance
  return 16 * code + digit

/-- What follows a backslash. -/
def escape : Parser Char := do
  unless ← skip 'u' do
    let meanings := "\"\\/bfnrt".toList.zip "\"\\/\x08\x0c\n\r\t".toList
    let some c := meanings.lookup (← peek) | throw "a bad escape"
    advance
    return c
  let high ← codeUnit
  if high.isValidChar then return .ofNat high
  let low ← expect '\\' *> expect 'u' *> codeUnit
  unless high < 0xDC00 && 0xDC00 ≤ low && low < 0xE000 do throw "half of a surrogate pair"
  return .ofNat (0x10000 + (high - 0xD800) * 0x400 + (low - 0xDC00))

partial def unescaped : Parser Unit := do
  let c ← peek
  if c != '"' && c != '\\' && c ≥ ' ' then advance; unescaped

/-- The rest of a string that began with `before`. -/
partial def string (before := "") : Parser String := do
  let start ← get
  unescaped
  let text := before ++ (← since start)
  if ← skip '\\' then string (text.push (← escape)) else expect '"'; return text

def number : Parser Json := do
  let start ← get
  let isNegative ← skip '-'
  let whole : Int ← if ← skip '0' then pure 0 else natural
  let stop ← get
  if ← skip '.' then discard natural
  discard exponent
  if (← get) != stop then return .decimal (← since start)
  return .integer (if isNegative then -whole else whole)

/-- Items between commas, up to the closing bracket. -/
@[specialize] partial def items {α : Type} (item : Parser α) (close : Char)
    (found : Array α := Array.mkEmpty 3) : Parser (Array α) := do
  spaces
  if found.isEmpty then if ← skip close then return found
  let found := found.push (← item)
  if ← skip ',' then items item close found else expect close; return found

def word (text : String) (meaning : Json) : Parser Json := do
  text.toList.forM expect
  return meaning

/-- A value with the spaces around it. -/
partial def value (depth : Nat) : Parser Json := do
  if depth > maxDepth then throw "it is nested too deeply"
  spaces
  let result ← match ← peek with
    | '"' => advance *> .string <$> string
    | '[' => advance *> .array <$> items (value (depth + 1)) ']'
    | '{' => do
      advance
      let members ← items (close := '}') do
        let key ← expect '"' *> string <* spaces <* expect ':'
        return (key, ← value (depth + 1))
      if let some key := repeated (members.map (·.1)) then throw s!"the key '{key}' appears twice"
      pure (.object members)
    | 'n' => word "null" .null
    | 't' => word "true" (.bool true)
    | 'f' => word "false" (.bool false)
    | c => if c.isDigit || c == '-' then number else throw "expected a value"
  spaces
  return result

/-- Runs a parser that must use up the bytes. An error comes with its position. -/
def whole {α : Type} (parser : Parser α) (bytes : ByteArray) : Except (String × Nat) α :=
  match parser bytes 0 with
  | .ok result stop => if stop == bytes.size then .ok result else .error ("expected the end", stop)
  | .error cause place => .error (cause, place)

end Parser

/-- Parses UTF-8, which may start with a byte-order mark. -/
def Json.parse (bytes : ByteArray) : Except String Json :=
  let start := if bytes.extract 0 3 == "\uFEFF".toUTF8 then 3 else 0
  ((set start *> Parser.value 0 : Parser Json).whole bytes).mapError fun (cause, place) =>
    let line := (bytes.extract 0 place).data.count '\n'.toUInt8 + 1
    s!"line {line}: not plain JSON in UTF-8 ({cause})"

end Stationarity
