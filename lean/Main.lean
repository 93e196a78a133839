import Stationarity.Check
import Stationarity.Read

/-! `check PROBLEM CERTIFICATE` exits with 0 (valid), 1 (invalid), or 2 (unreadable or not covered). -/

open Stationarity

def load {α : Type} (read : Json → Read α) (path : String) : ExceptT (Fault × String) IO α := do
  let json := match ← (IO.FS.readBinFile path).toBaseIO with
    | .ok bytes => Json.parse bytes
    | .error error => .error ((toString error).takeWhile (· != '\n')).copy
  .mk <| pure <| Read.within (fun _ => path) (json.mapError (.unreadable, ·) >>= read)

def judge : List String → ExceptT (Fault × String) IO Verdict
  | [problemPath, certificatePath] => do
    let problem ← load Read.problem problemPath
    let certificate ← load Read.certificate certificatePath
    match certificate.check problem with
    | .ok () => return certificate.verdict
    | .error cause => throw (.invalid, cause)
  | _ => throw (.unreadable, "usage: check PROBLEM CERTIFICATE")

def main (paths : List String) : IO UInt32 := do
  match ← (judge paths).run with
  | .ok .stationary => IO.println "valid: stationary (no direction descends)"; return 0
  | .ok .notStationary => IO.println "valid: not-stationary (a direction descends)"; return 0
  | .error (.invalid, cause) => IO.println s!"invalid: {cause}"; return 1
  | .error (.unreadable, cause) => IO.eprintln s!"error: {cause}"; return 2
  | .error (.notCovered, what) => IO.eprintln s!"not covered: {what}"; return 2
