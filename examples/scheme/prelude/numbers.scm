;;; Numbers are fixnums, which fail when they overflow, and floats.

(%define-inline (number? x) (or (%fixnum? x) (%float? x)))
(define (real? x) (number? x))
(define (integer? x) (or (%fixnum? x) (and (%float? x) (%float= (%float- x (%floor x)) 0.0))))
(%define-inline (exact-integer? x) (%fixnum? x))
(define (exact? x) (%check (number? x) "exact?: expected a number, got" x) (%fixnum? x))
(define (inexact? x) (not (exact? x)))

(%define-inline (%fixnums? a b) (and (%fixnum? a) (%fixnum? b)))

(%define-inline (%as-float x message)
  (if (%fixnum? x) (%fixnum->float x) (begin (%check (%float? x) message x) x)))

(define (inexact x) (%as-float x "inexact: expected a number, got"))
(define (exact x)
  (%check (and (integer? x) (or (%fixnum? x) (< (abs x) (%pow 2.0 (inexact (- %fixnum-bits 1))))))
          "exact: expected a whole number that fits in a fixnum, got" x)
  (if (%fixnum? x) x (%float->fixnum x)))
(define (exact->inexact x) (inexact x))
(define (inexact->exact x) (exact x))

(define (%overflow a b)
  (error (string-append "the result does not fit in " (number->string %fixnum-bits) " bits, from") a b))

(define-syntax %define-arithmetic
  (syntax-rules ()
    ((_ binary overflows? on-fixnums on-floats message)
     (begin
       (%define-inline (binary a b)
         (if (and (%fixnums? a b) (not (overflows? a b))) (on-fixnums a b) (slowly a b)))
       (define (slowly a b)
         (when (%fixnums? a b) (%overflow a b))
         (on-floats (%as-float a message) (%as-float b message)))))))

(%define-arithmetic +/2 %+overflows? %+ %float+ "+: expected a number, got")
(%define-arithmetic -/2 %-overflows? %- %float- "-: expected a number, got")
(%define-arithmetic */2 %*overflows? %* %float* "*: expected a number, got")

(define (//2 a b)
  (%check (not (%eq? b 0)) "/: division by zero, of" a)
  (if (and (%fixnums? a b) (%eq? (%remainder a b) 0))
      (quotient a b)
      (%float/ (%as-float a "/: expected a number, got") (%as-float b "/: expected a number, got"))))

(%define-inline (+/3 a b c) (+ (+ a b) c))
(%define-inline (-/3 a b c) (- (- a b) c))
(%define-inline (*/3 a b c) (* (* a b) c))
(%define-inline (-/1 x) (* x -1))
(define (+ . terms) (fold-left +/2 0 terms))
(define (* . factors) (fold-left */2 1 factors))
(define (- x . others) (if (null? others) (- x) (fold-left -/2 x others)))
(define (/ x . others) (if (null? others) (/ 1 x) (fold-left //2 x others)))
(%define-inline (1+ x) (+ x 1))
(%define-inline (1- x) (- x 1))
(%define-inline (add1 x) (+ x 1))
(%define-inline (sub1 x) (- x 1))
(%define-inline (square x) (* x x))

(define (%ordered? in-order? first others)
  (or (null? others) (and (in-order? first (car others)) (%ordered? in-order? (car others) (cdr others)))))

(define-syntax %define-comparison
  (syntax-rules ()
    ((_ name binary (a b) on-fixnums on-floats message)
     (begin
       (%define-inline (binary a b) (if (%fixnums? a b) on-fixnums (slowly a b)))
       (define (slowly a b) (let ((a (%as-float a message)) (b (%as-float b message))) on-floats))
       (define (name first . others) (%ordered? binary first others))))))

(%define-comparison = =/2 (a b) (%eq? a b) (%float= a b) "=: expected a number, got")
(%define-comparison < </2 (a b) (%< a b) (%float< a b) "<: expected a number, got")
(%define-comparison > >/2 (a b) (%< b a) (%float< b a) ">: expected a number, got")
(%define-comparison <= <=/2 (a b) (not (%< b a)) (or (%float< a b) (%float= a b)) "<=: expected a number, got")
(%define-comparison >= >=/2 (a b) (not (%< a b)) (or (%float< b a) (%float= a b)) ">=: expected a number, got")

(%define-inline (zero? x) (= x 0))
(%define-inline (positive? x) (> x 0))
(%define-inline (negative? x) (< x 0))
(%define-inline (even? x) (= (remainder x 2) 0))
(%define-inline (odd? x) (not (even? x)))
(define (abs x) (if (< x 0) (- x) x))

;; One inexact operand makes the result inexact.
(%define-inline (%chosen a b choice) (if (%fixnums? a b) choice (inexact choice)))
(define (min/2 a b) (%chosen a b (if (< b a) b a)))
(define (max/2 a b) (%chosen a b (if (> b a) b a)))
(define (min x . others) (fold-left min/2 x others))
(define (max x . others) (fold-left max/2 x others))

(%define-inline (quotient a b) (if (and (%fixnums? a b) (%< 0 b)) (%quotient a b) (%quotient-slowly a b)))
(%define-inline (remainder a b) (if (and (%fixnums? a b) (%< 0 b)) (%remainder a b) (%remainder-slowly a b)))
(%define-inline (modulo a b)
  (if (and (%fixnums? a b) (%< -1 a) (%< 0 b)) (%remainder a b) (%modulo-slowly a b)))

(define (%quotient-slowly a b)
  (for-each (lambda (x) (%check (integer? x) "integer division: expected an integer, got" x)) (list a b))
  (%check (not (zero? b)) "integer division by zero, of" a)
  (cond ((%eq? b -1) (- a))
        ((%fixnums? a b) (%quotient a b))
        (else (truncate (/ a b)))))

(define (%remainder-slowly a b) (- a (* b (%quotient-slowly a b))))

(define (%modulo-slowly a b)
  (let ((left (remainder a b)))
    (if (or (zero? left) (eq? (negative? left) (negative? b))) left (+ left b))))

(define (gcd/2 a b) (if (zero? b) (abs a) (gcd b (remainder a b))))
(define (lcm/2 a b) (if (zero? a) 0 (abs (* b (quotient a (gcd a b))))))
(define (gcd . numbers) (fold-left gcd/2 0 numbers))
(define (lcm . numbers) (fold-left lcm/2 1 numbers))

(%define-inline (%bits x) (%check (%fixnum? x) "bit operation: expected an exact integer, got" x) x)
(%define-inline (bitwise-and a b) (%and (%bits a) (%bits b)))
(%define-inline (bitwise-ior a b) (%or (%bits a) (%bits b)))
(%define-inline (bitwise-xor a b) (%xor (%bits a) (%bits b)))
(%define-inline (bitwise-not a) (%xor (%bits a) -1))

(define-syntax %define-on-floats
  (syntax-rules ()
    ((_ message (name primitive) ...) (begin (define (name x) (primitive (%as-float x message))) ...))))

(%define-on-floats "a function of real numbers: expected a number, got"
  (exp %exp) (log %log) (sin %sin) (cos %cos) (tan %tan) (asin %asin) (acos %acos))

(define (floor x) (if (%fixnum? x) x (%floor (inexact x))))
(define (ceiling x) (if (%fixnum? x) x (%ceil (inexact x))))
(define (truncate x) (if (%fixnum? x) x (%trunc (inexact x))))
(define (round x) (if (%fixnum? x) x (%rint (inexact x))))
(define (atan y . x) (%atan2 (inexact y) (inexact (%optional x 1))))

(define (sqrt x)
  (let ((root (%sqrt (%as-float x "sqrt: expected a number, got"))))
    (if (and (%fixnum? x) (integer? root) (= (square (exact root)) x)) (exact root) root)))

(define (expt base power)
  (cond ((not (and (%fixnums? base power) (>= power 0))) (%pow (inexact base) (inexact power)))
        ((zero? power) 1)
        ((even? power) (square (expt base (quotient power 2))))
        (else (* base (expt base (- power 1))))))

;;; Numbers as text

(define (number->string x . radix)
  (%check (number? x) "number->string: expected a number, got" x)
  (cond ((%fixnum? x) (%fixnum->string x (%optional radix 10)))
        ((not (= x x)) "+nan.0")
        ((= x +inf.0) "+inf.0")
        ((= x -inf.0) "-inf.0")
        (else (%float->string x 15))))

(define (%fixnum->string x radix)
  (%check (<= 2 radix 16) "number->string: expected a radix from 2 to 16, got" radix)
  (let loop ((left x) (digits '()))
    (let ((digits (cons (string-ref "0123456789abcdef" (abs (remainder left radix))) digits))
          (left (quotient left radix)))
      (if (zero? left) (list->string (if (< x 0) (cons #\- digits) digits)) (loop left digits)))))

;; Takes more digits until they read back as the same number.
(define (%float->string x digits)
  (let ((buffer (%buffer)))
    (%gcvt x digits buffer)
    (if (= x (%strtod buffer 0))
        (let loop ((at buffer) (chars '()))
          (let ((byte (%and (%peek at) 255)))
            (cond ((> byte 0) (loop (+ at 1) (cons (integer->char byte) chars)))
                  ((or (memv #\. chars) (memv #\e chars)) (list->string (reverse chars)))
                  (else (string-append (list->string (reverse chars)) ".0")))))
        (%float->string x (+ digits 1)))))

(define (string->number text . radix)
  (let* ((chars (map char-downcase (string->list text)))
         (radix (%optional radix 10))
         (sign (and (pair? chars) (memv (car chars) '(#\+ #\-)) (car chars))))
    (let loop ((left (if sign (cdr chars) chars)) (value #f))
      (if (null? left)
          (and value (if (eqv? sign #\-) (- value) value))
          (let ((later (memv (car left) (string->list "fedcba9876543210"))))
            (if (and later (<= (length later) radix))
                (loop (cdr left) (+ (* (or value 0) radix) (length later) -1))
                (and (= radix 10) (%chars->float chars))))))))

(define (%chars->float chars)
  (let* ((end (%buffer)) (start (+ end 8)) (count (length chars)))
    (and (< count 490)
         (every (lambda (char) (or (char-numeric? char) (memv char '(#\+ #\- #\. #\e)))) chars)
         (do ((left chars (cdr left)) (at start (+ at 1)))
             ((null? left) (let ((value (%strtod start end))) (and (= (%peek end) at) value)))
           (%poke! at (char->integer (car left)))))))
